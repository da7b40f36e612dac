"""Stands in for a kubelet: it runs nothing, and gives each Pod the status that its image's name asks for."""

import contextlib
import threading


def status_for(pod):
    container = pod["spec"]["containers"][0]
    image = container["image"]

    def status(phase, state, is_ready=False, **more):
        about = {"name": container["name"], "image": image, "imageID": "", "restartCount": 0}
        return {
            "phase": phase,
            "conditions": [
                {"type": "Ready", "status": str(is_ready), "lastTransitionTime": pod["metadata"]["creationTimestamp"]}
            ],
            "containerStatuses": [{**about, "ready": is_ready, "state": state, **more}],
        }

    if "missing" in image:
        waiting = {"reason": "ImagePullBackOff", "message": f'Back-off pulling image "{image}"'}
        return status("Pending", {"waiting": waiting})
    if "crash" in image:
        last = {"terminated": {"exitCode": 3, "reason": "Error"}}
        return status("Running", {"waiting": {"reason": "CrashLoopBackOff"}}, lastState=last)
    if "huge" in image:
        condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "too little cpu"}
        return {"conditions": [condition]}
    if "fail" in image:
        return status("Failed", {"terminated": {"exitCode": 1, "reason": "Error"}})
    if pod["spec"]["restartPolicy"] != "Always" and "endless" not in image:
        return status("Succeeded", {"terminated": {"exitCode": 0, "reason": "Completed"}})
    return status("Running", {"running": {}}, is_ready=True)


@contextlib.contextmanager
def running(plane, namespace):
    stop = threading.Event()
    pods = f"/api/v1/namespaces/{namespace}/pods"

    def work():
        while not stop.wait(0.1):
            for pod in plane.request("GET", pods)[1]["items"]:
                if not pod["status"].get("conditions"):
                    path = f"{pods}/{pod['metadata']['name']}/status"
                    plane.request("PATCH", path, {"status": status_for(pod)}, "application/merge-patch+json")

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
