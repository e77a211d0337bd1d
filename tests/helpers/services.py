"""Real servers on loopback, for the tests and the benchmarks: Spark, HDFS, YARN and S3."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import psutil

HOST = "127.0.0.1"
JAR_VARIABLE = "HOWDAH_HADOOP_JARS"
S3_KEY, S3_SECRET = "test-access-key", "test-secret-that-must-not-leak"
_JAVA_MODULE_OPTIONS = ["--add-opens=java.base/java.lang=ALL-UNNAMED"]


def get_missing_reason(service):
    """Return why a service cannot be started here, or None."""
    if service == "s3":
        is_available = find_spec("s3fs") and shutil.which("weed")
        return None if is_available else "needs the remote extra and SeaweedFS's weed on the PATH"
    if not (find_spec("pyspark") and shutil.which("java")):
        return "needs the spark extra and Java"
    if service == "hadoop" and not (find_spec("hdfs_native") and os.environ.get(JAR_VARIABLE)):
        return f"needs the remote extra, and Hadoop's minicluster jar in ${JAR_VARIABLE}"
    return None


def find_free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in sockets]


def wait_until(condition, description, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if result := condition():
                return result
        time.sleep(0.1)
    raise TimeoutError(f"Timed out waiting for {description}.")


def wait_for_executors(session, count):
    context = session.sparkContext._jsc.sc()  # its count includes the driver
    wait_until(lambda: context.getExecutorMemoryStatus().size() == count + 1, "the executors")


def is_listening(port):
    with socket.create_connection((HOST, port)):
        return True


def fetch_json(port, path):
    with urllib.request.urlopen(f"http://{HOST}:{port}{path}", timeout=5) as response:
        return json.load(response)


def kill_process_tree(process):
    """Some descendants leave the process group, so each is killed individually."""
    with suppress(psutil.Error):
        descendants = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        for child in descendants:
            with suppress(psutil.Error):
                child.kill()
    process.wait()


@contextmanager
def run_process(command, log, **environment):
    with log.open("w") as file:
        process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=subprocess.STDOUT,
            env=os.environ | environment,
            cwd=log.parent,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        kill_process_tree(process)


def find_spark_home():
    return Path(find_spec("pyspark").origin).parent


@contextmanager
def run_spark(directory, executor_memory="1g", driver_memory="1g", **settings):
    """A standalone master and two workers of one core. Clients need the `environment`."""
    port, master_web_port, *worker_web_ports = find_free_ports(4)
    settings = {
        "spark.driver.host": HOST,
        "spark.driver.bindAddress": HOST,
        "spark.driver.memory": driver_memory,
        "spark.executor.memory": executor_memory,
        "spark.ui.enabled": "false",
        "spark.master.rest.enabled": "false",
        "spark.local.dir": directory,
        **settings,
    }
    (directory / "spark-defaults.conf").write_text(
        "".join(f"{k} {v}\n" for k, v in settings.items())
    )
    environment = {
        "SPARK_HOME": str(find_spark_home()),
        "SPARK_CONF_DIR": str(directory),
        "SPARK_LOCAL_IP": HOST,
        "SPARK_DAEMON_MEMORY": "256m",
        "PYSPARK_PYTHON": sys.executable,
    }
    url = f"spark://{HOST}:{port}"

    def start_daemon(name, role, *arguments):
        command = [
            find_spark_home() / "bin/spark-class",
            f"org.apache.spark.deploy.{role}",
            "--host",
            HOST,
        ]
        return run_process([*command, *arguments], directory / f"{name}.log", **environment)

    with ExitStack() as stack:
        stack.enter_context(
            start_daemon("master", "master.Master", "--port", port, "--webui-port", master_web_port)
        )
        wait_until(lambda: fetch_json(master_web_port, "/json/"), "the Spark master")
        resource_flags = ["--cores", 1, "--memory", executor_memory]
        workers = [
            stack.enter_context(
                start_daemon(
                    f"worker-{web_port}",
                    "worker.Worker",
                    *resource_flags,
                    "--webui-port",
                    web_port,
                    "-d",
                    directory / str(web_port),
                    url,
                )
            )
            for web_port in worker_web_ports
        ]
        wait_until(
            lambda: fetch_json(master_web_port, "/json/")["aliveworkers"] == 2, "two Spark workers"
        )
        yield SimpleNamespace(url=url, workers=workers, environment=environment)


def _write_site_file(path, properties):
    entries = (
        f"<property><name>{k}</name><value>{v}</value></property>" for k, v in properties.items()
    )
    path.write_text(f"<configuration>{''.join(entries)}</configuration>")


def _build_java_command(directory, main_class):
    jars = [directory, Path(os.environ[JAR_VARIABLE], "*"), find_spark_home() / "jars/*"]
    return [
        "java",
        "-Xmx512m",
        *_JAVA_MODULE_OPTIONS,
        "-cp",
        os.pathsep.join(map(str, jars)),
        f"org.apache.hadoop.{main_class}",
    ]


@contextmanager
def run_hdfs(directory):
    """A NameNode and a DataNode. `run_shell` runs Hadoop's own `fs` command."""
    port, web_port = find_free_ports(2)
    url = f"hdfs://{HOST}:{port}"
    _write_site_file(
        directory / "core-site.xml", {"fs.defaultFS": url, "hadoop.tmp.dir": directory / "data"}
    )
    addresses = ("datanode.address", "datanode.ipc.address", "datanode.http.address")
    _write_site_file(
        directory / "hdfs-site.xml",
        {
            **{f"dfs.{name}": f"{HOST}:0" for name in addresses},
            "dfs.namenode.http-address": f"{HOST}:{web_port}",
            "dfs.datanode.hostname": HOST,
            "dfs.replication": 1,
        },
    )
    namenode = _build_java_command(directory, "hdfs.server.namenode.NameNode")
    subprocess.run([*namenode, "-format"], check=True, capture_output=True)

    def run_shell(*arguments):
        command = [*_build_java_command(directory, "fs.FsShell"), *map(str, arguments)]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def is_live():
        beans = fetch_json(web_port, "/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState")[
            "beans"
        ]
        return beans and beans[0]["NumLiveDataNodes"] and beans[0]["CapacityTotal"]

    with (
        run_process(namenode, directory / "namenode.log"),
        run_process(
            _build_java_command(directory, "hdfs.server.datanode.DataNode"),
            directory / "datanode.log",
        ),
    ):
        wait_until(is_live, "a live DataNode")
        yield SimpleNamespace(url=url, run_shell=run_shell, directory=directory)


@contextmanager
def run_yarn(cluster):
    """A ResourceManager and a NodeManager for an HDFS cluster. Clients need the `environment`."""
    directory = cluster.directory
    names = [
        "address",
        "scheduler.address",
        "resource-tracker.address",
        "admin.address",
        "webapp.address",
    ]
    names = [f"resourcemanager.{name}" for name in names]
    names += ["nodemanager.address", "nodemanager.localizer.address", "nodemanager.webapp.address"]
    ports = dict(zip(names, find_free_ports(len(names)), strict=True))
    properties = {f"yarn.{name}": f"{HOST}:{port}" for name, port in ports.items()}
    properties |= {
        "yarn.resourcemanager.hostname": HOST,
        "yarn.nodemanager.hostname": HOST,
        "yarn.nodemanager.log-dirs": directory / "logs",
        "yarn.nodemanager.vmem-check-enabled": "false",
        "yarn.nodemanager.disk-health-checker.enable": "false",
        "yarn.nodemanager.env-whitelist": "JAVA_HOME,PATH,LANG,SPARK_LOCAL_IP",
    }
    _write_site_file(directory / "yarn-site.xml", properties)
    queues = {
        "root.queues": "default",
        "root.default.capacity": 100,
        "maximum-am-resource-percent": 1,
    }
    _write_site_file(
        directory / "capacity-scheduler.xml",
        {f"yarn.scheduler.capacity.{k}": v for k, v in queues.items()},
    )
    java_home = os.environ.get("JAVA_HOME") or str(Path(shutil.which("java")).resolve().parents[1])
    environment = {
        "SPARK_LOCAL_IP": HOST,
        "JAVA_HOME": java_home,
        "HADOOP_CONF_DIR": str(directory),
    }

    def start_daemon(role):
        command = _build_java_command(directory, f"yarn.server.{role.lower()}.{role}")
        return run_process(command, directory / f"{role}.log", **environment)

    with start_daemon("ResourceManager"), start_daemon("NodeManager"):
        list_command = [*_build_java_command(directory, "yarn.client.cli.NodeCLI"), "-list"]
        wait_until(lambda: is_listening(ports["resourcemanager.address"]), "the ResourceManager")
        wait_until(
            lambda: b"RUNNING" in subprocess.check_output(list_command, timeout=90), "a NodeManager"
        )
        yield SimpleNamespace(environment=environment)


def build_s3_environment(port):
    return {
        "AWS_ACCESS_KEY_ID": S3_KEY,
        "AWS_SECRET_ACCESS_KEY": S3_SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": f"http://{HOST}:{port}",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


@contextmanager
def run_s3(directory, port):
    """SeaweedFS with one bucket. Clients need `build_s3_environment(port)`."""
    import s3fs

    roles = [
        f"{role}.port{kind}" for role in ("master", "volume", "filer") for kind in ("", ".grpc")
    ]
    ports = dict(zip([*roles, "s3.port.grpc"], find_free_ports(7), strict=True)) | {"s3.port": port}
    command = ["weed", "server", f"-dir={directory}", f"-ip={HOST}", f"-ip.bind={HOST}", "-s3"]
    command += [f"-s3.ip.bind={HOST}", "-master.telemetry=false", "-s3.port.iceberg=0"]
    command += [
        "-master.volumeSizeLimitMB=64",
        "-volume.max=32",
        *(f"-{k}={v}" for k, v in ports.items()),
    ]
    with run_process(command, directory / "weed.log", **build_s3_environment(port)):
        wait_until(lambda: is_listening(port), "SeaweedFS")
        address = {
            "endpoint_url": f"http://{HOST}:{port}",
            "client_kwargs": {"region_name": "us-east-1"},
        }
        filesystem = s3fs.S3FileSystem(
            key=S3_KEY, secret=S3_SECRET, use_listings_cache=False, **address
        )
        wait_until(
            lambda: (
                filesystem.mkdirs("logs", exist_ok=True)
                or filesystem.pipe("logs/ready", b"1")
                or True
            ),
            "a bucket",
        )
        yield SimpleNamespace(url="s3://logs", filesystem=filesystem)
