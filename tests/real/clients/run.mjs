// Runs each program given, and prints what came of it. One process spares repeated imports.
for (const path of process.argv.slice(2)) {
  try {
    console.log(JSON.stringify({ answer: (await import(path)).answer }));
  } catch (error) {
    console.log(JSON.stringify({ error: `${error.name}: ${error.message}` }));
  }
}
