"""A real Kubernetes control plane. It has no node, so a thread here plays the kubelet."""

import base64
import ssl
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import mkdtemp

import httpx
import yaml

from tests.real.tools import conda_bin, run
from tests.support.weir import COMMAND, eventually, free_port

CONTROLLERS = "deployment,replicaset,statefulset,job,serviceaccount,garbagecollector,disruption"
ACCOUNT_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount"
BROKEN_TAG = "never-ready"
# Pods, as a kubelet reports them.
READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


class Cluster:
    def __init__(self, folder, programs):
        self.folder, self.programs, self.port = folder, programs, free_port()
        self.certificate = folder / "certs/apiserver.crt"
        self.env = {"HOME": str(folder), "KUBECONFIG": str(folder / "kubeconfig")}
        self.api = None
        self.job_output = {}

    def list(self, kind, namespace=None):
        scope = f"namespaces/{namespace}/" if namespace else ""
        return self.api.get(f"/api/v1/{scope}{kind}").raise_for_status().json()["items"]

    def kubectl(self, *arguments):
        return run(self.programs / "kubectl", *arguments, env=self.env)

    def start(self, stack):
        def launch(program, *flags):
            log = stack.enter_context((self.folder / f"{program}.log").open("w"))
            command = [self.programs / program, *flags]
            process = subprocess.Popen(command, cwd=self.folder, env={}, stdout=log, stderr=log)
            stack.enter_context(process)
            stack.callback(process.kill)

        self._write_credentials()
        etcd = f"http://127.0.0.1:{free_port()}"
        peers = f"--listen-peer-urls=http://127.0.0.1:{free_port()}"
        launch("etcd", f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}", peers)
        launch(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            f"--secure-port={self.port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--cert-dir=certs",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--service-account-issuer=https://127.0.0.1",
            "--service-cluster-ip-range=10.0.0.0/24",
        )
        eventually(self._connect, 120)
        stack.callback(self.api.close)
        flags = ["--kubeconfig=kubeconfig", "--secure-port=0", "--leader-elect=false"]
        launch("kube-controller-manager", *flags, f"--controllers={CONTROLLERS}")

    def play_kubelet(self, stop):
        """Binds claims, runs the pods of jobs, and reports Weir's own as ready."""
        while not stop.wait(0.2):
            # First, so that no pod is ready before its claim, which is older, is bound.
            pods = self.list("pods")
            for claim in self.list("persistentvolumeclaims"):
                if claim["status"]["phase"] == "Pending":
                    self._report("persistentvolumeclaims", claim, {"phase": "Bound"})
            for pod in pods:
                if pod["status"]["phase"] != "Pending":
                    continue
                if pod["spec"]["restartPolicy"] == "Never":
                    self._report("pods", pod, {"phase": self._run_job(pod)})
                elif not pod["spec"]["containers"][0]["image"].endswith(BROKEN_TAG):
                    self._report("pods", pod, READY)

    def _report(self, kind, item, status):
        path = "/api/v1/namespaces/{namespace}/{}/{name}/status".format(kind, **item["metadata"])
        headers = {"content-type": "application/merge-patch+json"}
        self.api.patch(path, json={"status": status}, headers=headers)

    def _run_job(self, pod):
        """With this checkout as its image, and the files, variables and account that it names."""
        spec, namespace = pod["spec"], pod["metadata"]["namespace"]
        [container] = spec["containers"]
        objects, folder = f"/api/v1/namespaces/{namespace}", Path(mkdtemp(dir=self.folder))
        env = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(self.port)}
        env |= {one["name"]: one["value"] for one in container.get("env", ()) if "value" in one}
        for source in container.get("envFrom", ()):
            secret = self.api.get(f"{objects}/secrets/{source['secretRef']['name']}").json()
            env |= {name: base64.b64decode(text).decode() for name, text in secret["data"].items()}
        token = self.kubectl("create", "token", spec["serviceAccountName"], "-n", namespace).strip()
        files = {"namespace": namespace, "token": token, "ca.crt": self.certificate.read_text()}
        for source in (volume["configMap"] for volume in spec["volumes"] if "configMap" in volume):
            files |= self.api.get(f"{objects}/configmaps/{source['name']}").json()["data"]
        for name, text in files.items():
            (folder / name).write_text(text)
        words = [*container.get("command", ["weir"]), *container["args"]]
        here = {"weir": COMMAND, "python3": sys.executable, ACCOUNT_FOLDER: folder}
        command = [here.get(word, word) for word in words]
        env["WEIR_DATA_DIR"] = str(folder)
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        self.job_output[namespace] = done.stdout + done.stderr
        return "Failed" if done.returncode else "Succeeded"

    def _write_credentials(self):
        run("openssl", "genrsa", "-out", self.folder / "accounts.key", "2048")
        (self.folder / "tokens.csv").write_text("admin-token,admin,1,system:masters\n")
        server = f"https://127.0.0.1:{self.port}"
        cluster = {"server": server, "certificate-authority": str(self.certificate)}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": "admin-token"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        Path(self.env["KUBECONFIG"]).write_text(yaml.safe_dump(config))

    def _connect(self):
        try:
            self.api = self.api or httpx.Client(
                base_url=f"https://127.0.0.1:{self.port}",
                verify=ssl.create_default_context(cafile=self.certificate),
                headers={"authorization": "Bearer admin-token"},
                timeout=60,
                trust_env=False,
            )
            return self.api.get("/readyz").is_success
        except (OSError, httpx.TransportError):
            return False


@contextmanager
def running_cluster(folder):
    packages = ("kubernetes-server=1.34", "kubernetes-client=1.34", "etcd=3.4")
    cluster, stop = Cluster(folder, conda_bin("kubernetes", *packages)), threading.Event()
    with ExitStack() as stack:
        cluster.start(stack)
        kubelet = threading.Thread(target=cluster.play_kubelet, args=[stop])
        kubelet.start()
        stack.callback(kubelet.join)
        stack.callback(stop.set)
        yield cluster
