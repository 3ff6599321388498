// Figures as people read them. One that is missing is a dash, never a zero.

export const MISSING = "–";

function formatter(options) {
  const { format } = new Intl.NumberFormat("en", options);
  return (value) => (Number.isFinite(value) ? format(value) : MISSING);
}

export const count = formatter({});
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = formatter({ style: "percent", maximumFractionDigits: 1 });
export const milliseconds = formatter({
  style: "unit",
  unit: "millisecond",
  maximumFractionDigits: 0,
});

const dollars = formatter({ style: "currency", currency: "USD" });
const fractionsOfCents = formatter({
  style: "currency",
  currency: "USD",
  maximumSignificantDigits: 3,
});
export const usd = (value) => (value > 0 && value < 0.1 ? fractionsOfCents : dollars)(value);

export const day = (isoDate) =>
  new Date(isoDate).toLocaleDateString("en", { month: "short", day: "numeric", timeZone: "UTC" });
