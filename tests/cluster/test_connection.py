"""Every way to reach a cluster."""

import base64
import json
import os
import pty
import subprocess
import time

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import rsa

from harness import manifests as m
from harness import tools
from harness.certificates import Authority
from harness.control_plane import MARKER, TOKENS, eventually, free_port, is_running
from harness.playbooks import write_files
from harness.sandbox import actions, assert_no_leak
from harness.servers import Handler, Server, Socks, Tunnel, after, status

WHO_AM_I = [{"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}]


def who(k8s, **options):
    return k8s.apply(WHO_AM_I, **options)["result"]["status"]["userInfo"]["username"]


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


def plugin(k8s, script):
    write_files(k8s.folder, {"bin/login": f"#!/bin/sh\necho run >>runs\n{script}\n"})
    (k8s.folder / "bin/login").chmod(0o700)
    exec_ = {"apiVersion": "client.authentication.k8s.io/v1", "command": "./bin/login", "provideClusterInfo": True}
    config = k8s.plane.config({"exec": {**exec_, "args": ["word"], "env": [{"name": "KEY", "value": MARKER}]}})
    return {"kubeconfig": k8s.write([config], "kubeconfig")}


def test_options_beat_variables_which_beat_the_kubeconfig(k8s):
    assert who(k8s) == "admin"
    variables = {"K8S_AUTH_API_KEY": TOKENS["limited"]}
    assert who(k8s, env=variables) == "limited"
    assert who(k8s, env=variables, api_key=TOKENS["admin"]) == "admin"
    alone = {"KUBECONFIG": "missing", "K8S_AUTH_HOST": k8s.plane.server, **variables}
    assert who(k8s, env={**alone, "K8S_AUTH_SSL_CA_CERT": str(k8s.plane.authority.certificate)}) == "limited"
    assert who(k8s, env={**alone, "K8S_AUTH_VERIFY_SSL": "no"}) == "limited"
    assert "certificate is not trusted" in k8s.fail(WHO_AM_I, env={**alone, "K8S_AUTH_VERIFY_SSL": "off"})["msg"]


def test_kubeconfigs_are_found_merged_and_selected_from(k8s):
    config = k8s.plane.config(namespace=k8s.name)
    users = {"users": config.pop("users")}
    files = [k8s.write([config], "a"), "missing", k8s.write([users], "b")]
    assert who(k8s, kubeconfig=files[::2]) == who(k8s, env={"KUBECONFIG": ":".join(files)}) == "admin"
    assert "Could not find 'missing'" in k8s.fail(WHO_AM_I, kubeconfig=files)["msg"]
    k8s.write([{**config, **users}], ".kube/config")
    assert k8s.apply([m.config_map()], namespace=None, env={"KUBECONFIG": ""})["resources"][0]["namespace"] == k8s.name
    assert "Did you mean 'test'?" in k8s.fail(WHO_AM_I, context="tset")["msg"]
    assert "no kubeconfig was found at missing" in k8s.fail(WHO_AM_I, kubeconfig="missing")["msg"]
    for broken in (f"users: {MARKER}", f"users:\n- user:\n    token: {MARKER}\n   x: {MARKER}"):
        assert "kubeconfig bad" in k8s.fail(WHO_AM_I, kubeconfig=k8s.write(broken, "bad"))["msg"].replace(
            f"{k8s.folder}/", ""
        )
    assert "401" in k8s.fail(WHO_AM_I, api_key=f"{MARKER}-wrong")["msg"]


def test_kubeconfigs_that_disagree_on_the_current_context_are_warned_of(k8s):
    files = [str(k8s.plane.kubeconfig), k8s.write([{"current-context": "other"}], "b")]
    assert "This is 'test'" in k8s.apply(WHO_AM_I, kubeconfig=files)["warnings"][0]
    assert not k8s.apply(WHO_AM_I, kubeconfig=files, context="test")["warnings"]
    assert "typo does not exist" in k8s.apply(WHO_AM_I, env={"K8S_AUTH_KUBECONFIG": f"typo:{files[0]}"})["warnings"][0]


def test_what_is_unset_or_unused_does_no_harm(k8s):
    assert who(k8s, kubeconfig={}, username="stray", password=MARKER) == "admin"
    command = {"command": "echo", "args": [f"status:\n  token: {TOKENS['limited']}"], "provideClusterInfo": None}
    config = k8s.plane.config({"tokenFile": "", "exec": {**command, "interactiveMode": ""}})
    config["users"].append({"name": "old", "user": {"auth-provider": {"config": 1}}})
    config["contexts"].append({"name": "half", "context": {}})
    assert who(k8s, kubeconfig=config) == "limited"


def test_a_refused_impersonation_has_the_servers_status(k8s):
    result = k8s.fail(WHO_AM_I, api_key=TOKENS["limited"], impersonate_user="admin")
    assert (result["status"], result["reason"]) == (403, "Forbidden")
    assert "needs impersonate_user" in k8s.fail(WHO_AM_I, impersonate_groups=["g"])["msg"]


def test_client_certificates(k8s):
    authority = k8s.plane.authority
    certificate, key = authority.administrator("ec")
    assert (
        who(
            k8s,
            kubeconfig=k8s.plane.config(
                {"client-certificate-data": encoded(certificate), "client-key-data": encoded(key)}
            ),
        )
        == "ec"
    )
    certificate, key = authority.administrator("rsa", rsa.generate_private_key(65537, 2048))
    files = {"host": k8s.plane.server, "ca_cert": str(authority.certificate), "client_key": str(key)}
    assert who(k8s, client_cert=str(certificate), **files) == "rsa"

    # MicroK8s issues these. OpenSSL 3.2 and later need to be told.
    sign = f"openssl req -new -key {key} -subj /CN=old -CA {authority.certificate} -CAkey {authority.key} -x509v1"
    older = f"openssl req -new -key {key} -subj /CN=old | openssl x509 -req -CA {authority.certificate} -CAkey {authority.key}"
    old = subprocess.run(f"{sign} || {older}", shell=True, capture_output=True, check=True).stdout
    assert x509.load_pem_x509_certificate(old).version == x509.Version.v1
    assert who(k8s, client_cert=k8s.write(old.decode(), "old.crt"), **files) == "old"


def test_the_servers_certificate_is_verified(k8s):
    config = k8s.plane.config
    assert who(k8s, ca_cert=str(k8s.plane.certificate)) == "admin"
    message = k8s.fail(WHO_AM_I, ca_cert=str(Authority(k8s.folder, "other").certificate))["msg"]
    assert "certificate is not trusted" in message and k8s.plane.server in message
    by_name = f"https://localhost:{k8s.plane.port}"
    assert "mismatch" in k8s.fail(WHO_AM_I, kubeconfig=config(server=by_name))["msg"]
    assert who(k8s, kubeconfig=config(server=by_name, **{"tls-server-name": "api.cluster.test"})) == "admin"


def test_a_final_dot_and_a_bad_block_in_a_bundle_are_passed_over_as_by_kubectl(k8s):
    assert who(k8s, kubeconfig=k8s.plane.config(**{"tls-server-name": "api.cluster.test."})) == "admin"
    bad = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
    assert who(k8s, ca_cert=k8s.write(bad + k8s.plane.authority.certificate.read_text() + bad, "bundle")) == "admin"


@pytest.mark.parametrize("has_terminal", [False, True])
def test_an_exec_plugins_prompt_reaches_a_person_while_it_waits(k8s, has_terminal):
    wait = "read token" if has_terminal else "until [ -s typed ]; do sleep 0.1; done; token=$(cat typed)"
    script = f'echo "$KUBERNETES_EXEC_INFO" >info; printf "Code $KEY: " >&2; {wait}; echo "status: {{token: $token}}"'
    command = [
        tools.BINARY,
        "apply",
        k8s.write([m.config_map()]),
        "-n",
        k8s.name,
        "--kubeconfig",
        plugin(k8s, script)["kubeconfig"],
    ]
    keyboard, terminal = pty.openpty()
    pipes = {"stdin": terminal if has_terminal else subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=k8s.folder, env=k8s.environment, **pipes) as process:
        prompt = process.stderr.read(10)
        os.write(keyboard, f"{TOKENS['admin']}\n".encode())
        k8s.write(TOKENS["admin"], "typed")
    os.close(keyboard)
    os.close(terminal)
    assert (prompt, process.returncode) == (b"Code ***: ", 0)
    assert json.loads((k8s.folder / "info").read_text())["spec"]["interactive"] == has_terminal


def test_an_exec_plugin_runs_once_and_again_when_its_token_expires(k8s, proxy):
    checks = f'[ "$1$KEY" = word{MARKER} ] && echo "$KUBERNETES_EXEC_INFO" | grep -q server || exit 1\ncat answer'
    options = plugin(k8s, checks)
    k8s.write(json.dumps({"status": {"token": TOKENS["admin"]}}), "answer")
    proxy.inject("PATCH .*/b", status(401, "Unauthorized"))
    assert actions(k8s.apply([m.config_map(name) for name in "abc"], **options)) == ["created"] * 3
    assert (k8s.folder / "runs").read_text() == "run\nrun\n"


def test_an_exec_plugin_may_give_a_certificate_fail_or_hang(k8s):
    certificate, key = k8s.plane.authority.administrator("issued")
    k8s.write(
        json.dumps({"status": {"clientCertificateData": certificate.read_text(), "clientKeyData": key.read_text()}}),
        "answer",
    )
    assert who(k8s, **plugin(k8s, "cat answer")) == "issued"
    assert "log in first" in k8s.fail(WHO_AM_I, **plugin(k8s, "echo $KEY; echo log in first $KEY >&2; exit 1"))["msg"]
    assert "did not end" in k8s.fail(WHO_AM_I, request_timeout=1, **plugin(k8s, "exec sleep 600"))["msg"]


@pytest.mark.parametrize("place", ["header", "form"])
def test_an_expired_oidc_token_is_refreshed_once_and_saved(k8s, place):
    class Provider(Handler):
        def do_GET(self):
            self.answer(200, {"token_endpoint": f"{self.server.url}/token"})

        def do_POST(self):
            form, basic = self.body().decode(), self.headers.get("Authorization") == "Basic Yzpz"
            if not {"header": basic, "form": "client_secret=s" in form}[place]:
                return self.answer(401, {})
            self.server.requests.append(form)
            self.answer(200, {"id_token": TOKENS["limited"], "refresh_token": f"{MARKER}-next"})

    with Server(Provider, (k8s.plane.certificate, k8s.plane.key)) as provider:
        expired = f"x.{base64.urlsafe_b64encode(json.dumps({'exp': 1}).encode()).decode()}.x"
        settings = {"id-token": expired, "refresh-token": f"{MARKER}-first", "client-id": "c", "client-secret": "s"}
        settings |= {"idp-issuer-url": provider.url, "idp-certificate-authority": str(k8s.plane.authority.certificate)}
        file = k8s.write([k8s.plane.config({"auth-provider": {"name": "oidc", "config": settings}})], "kubeconfig")
        assert who(k8s, kubeconfig=file, persist_config=False) == "limited"
        assert f"{MARKER}-first" in (k8s.folder / file).read_text()
        for fork in [k8s.start(kubeconfig=file, template="app.yaml") for _ in range(4)]:
            k8s.finish(fork)
        assert len(provider.requests) == 2 and f"refresh_token={MARKER}-first" in provider.requests[1]
    assert f"{MARKER}-next" in (k8s.folder / file).read_text()


@pytest.mark.parametrize(("has_kubeconfig", "user"), [(True, "admin"), (False, "limited")])
def test_in_a_pod_the_command_takes_its_account_only_without_a_kubeconfig(k8s, has_kubeconfig, user):
    """A private mount namespace puts the account's files in place for this process alone."""
    account = {"account/token": TOKENS["limited"], "account/ca.crt": k8s.plane.authority.certificate.read_text()}
    write_files(k8s.folder, account)
    place = "/var/run/secrets/kubernetes.io/serviceaccount"
    script = f'mount -t tmpfs none /var/run && mkdir -p {place} && cp account/* {place} && exec "$0" apply {k8s.write(WHO_AM_I)} -ojson'
    variables = {
        **k8s.environment,
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "KUBERNETES_SERVICE_PORT": str(k8s.plane.port),
    }
    variables |= {} if has_kubeconfig else {"KUBECONFIG": ""}
    unshare = ["unshare", "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    output = subprocess.check_output([*unshare, "sh", "-c", script, tools.BINARY], cwd=k8s.folder, env=variables)
    assert json.loads(output)["result"]["status"]["userInfo"]["username"] == user


def test_impersonation(k8s):
    review = k8s.apply(WHO_AM_I, impersonate_user="ann", env={"K8S_AUTH_IMPERSONATE_GROUPS": "a,b"})
    user = review["result"]["status"]["userInfo"]
    assert user["username"] == "ann" and user["groups"][:2] == ["a", "b"]


def test_a_server_url_may_have_a_path(k8s, proxy):
    proxy.prefix = "/k8s/clusters/c-1"
    proxy.inject("", lambda relay: relay.forward() if proxy.prefix in relay.requestline else relay.reset(), -1)
    assert who(k8s, host=f"{proxy.url}{proxy.prefix}/") == "admin"


@pytest.mark.parametrize("kind", ["http", "https", "socks5"])
def test_proxies(k8s, kind):
    handler, identity = (
        Socks if kind == "socks5" else Tunnel,
        kind == "https" and (k8s.plane.certificate, k8s.plane.key),
    )
    for options_for, is_used in [
        (lambda url: {"proxy": url}, True),
        (lambda url: {"env": {"HTTPS_PROXY": url}}, False),
        (lambda url: {"kubeconfig": k8s.plane.config(**{"proxy-url": url})}, True),
        (lambda url: {"proxy": url, "no_proxy": "127.0.0.0/8"}, False),
        (lambda url: {"proxy": url, "env": {"NO_PROXY": "other.test,127.0.0.1"}}, False),
    ]:
        # One for each, since a spare connection may be served after its command has ended.
        with Server(handler, identity) as proxy:
            assert who(k8s, **options_for(f"{kind}://127.0.0.1:{proxy.server_port}")) == "admin"
            assert bool(proxy.requests) == is_used


def test_a_proxys_password_is_sent_and_never_shown(k8s):
    with Server(Tunnel) as proxy:
        who(k8s, proxy=proxy.url, proxy_headers={"proxy_basic_auth": f"u:{MARKER}", "user_agent": "agent"})
        assert base64.b64decode(proxy.requests[0]["Proxy-Authorization"].split()[1]).decode() == f"u:{MARKER}"
        assert proxy.requests[0]["User-Agent"] == "agent"
    assert "proxy" in k8s.fail(WHO_AM_I, proxy=f"http://u:{MARKER}@127.0.0.1:{free_port()}")["msg"]


@pytest.mark.smoke
def test_a_user_without_list_or_watch_does_all_the_rest(k8s):
    limited = k8s.limit(["get", "create", "patch", "delete"])
    documents = [m.config_map(f"c{number}") for number in range(12)]
    for options, action in [({}, "created"), ({}, "unchanged"), ({"state": "absent", "wait": True}, "deleted")]:
        assert set(actions(k8s.apply(documents, **limited, **options))) == {action}
    assert 'resource "namespaces"' in k8s.fail([m.namespace(k8s.other)], **limited)["msg"]


@pytest.mark.parametrize("verbs", [["get", "create"], ["create"]])
def test_a_user_who_may_only_create(k8s, verbs):
    limited = k8s.limit(verbs)
    documents = [m.config_map(data={"a": "1", "b": "2"}), m.deployment(), m.service()]
    assert actions(k8s.apply(documents, **limited)) == ["created"] * 3
    if "get" in verbs:
        assert actions(k8s.apply(documents, **limited)) == ["unchanged"] * 3
    missing = "patch" if "get" in verbs else "get"
    assert f'cannot {missing} resource "configmaps"' in k8s.fail([m.config_map()], **limited)["msg"]


def test_a_given_certificate_beats_an_exec_plugin(k8s):
    certificate, key = k8s.plane.authority.administrator("someone")
    options = plugin(k8s, f"echo 'status: {{token: {TOKENS['admin']}}}'")
    assert who(k8s, client_cert=str(certificate), client_key=str(key), **options) == "someone"
    assert not (k8s.folder / "runs").exists()


def test_an_exec_plugin_runs_again_at_expiry_and_must_give_something(k8s, proxy):
    soon = f"echo status: {{token: {TOKENS['admin']}, expirationTimestamp: $(date -u -d 3sec +%FT%TZ)}}"
    proxy.inject("GET .*/config", after(lambda: time.sleep(3)))
    k8s.apply([m.config_map()], **plugin(k8s, soon))
    assert (k8s.folder / "runs").read_text().count("run") > 1
    assert "login gave neither" in k8s.fail(WHO_AM_I, **plugin(k8s, "echo 'status: {token: \"\"}'"))["msg"]


def test_an_exec_plugin_that_hangs_is_ended_with_its_children(k8s):
    k8s.fail(WHO_AM_I, request_timeout=1, **plugin(k8s, "sleep 600 & echo $! >child; wait"))
    eventually(lambda: not is_running(int((k8s.folder / "child").read_text())))


def test_a_kubeconfig_may_lack_the_user_or_a_variables_value(k8s):
    config = k8s.plane.config()
    assert who(k8s, kubeconfig={**config, "users": []}, api_key=TOKENS["limited"]) == "limited"
    script = f'echo "status: {{token: {TOKENS["limited"]}${{A-unset}}}}"'
    user = {"exec": {"command": "sh", "args": ["-c", script], "env": [{"name": "A", "value": None}]}}
    assert who(k8s, kubeconfig=k8s.plane.config(user)) == "limited"


def test_an_authority_is_found_through_ssl_cert_dir(k8s):
    write_files(k8s.folder, {"roots/any name": k8s.plane.authority.certificate.read_text(), "roots/README": "x"})
    config = k8s.plane.config(**{"certificate-authority": None})
    assert who(k8s, kubeconfig=config, env={"SSL_CERT_DIR": f"/nowhere:{k8s.folder}/roots"}) == "admin"


def test_an_alias_beats_its_option_with_a_warning(k8s):
    config = k8s.plane.config(**{"certificate-authority": None})
    result = k8s.apply(WHO_AM_I, kubeconfig=config, validate_certs=True, verify_ssl=False)
    assert "The alias counts" in result["warnings"][0]


def test_a_redirect_is_followed_only_within_the_origin(k8s, proxy):
    def redirect(origin):
        return lambda relay: relay.answer(307, b"", [("Location", origin + relay.path)])

    proxy.inject("PATCH", redirect(proxy.url))
    assert actions(k8s.apply([m.config_map()])) == ["created"]
    with Server(Handler) as other:
        proxy.inject("GET", redirect(other.url), times=-1)
        assert f"redirects to {other.url}" in k8s.fail([m.config_map()])["msg"]


def test_throttling_is_called_by_its_name(k8s, proxy):
    proxy.inject("GET .*/config", lambda relay: relay.answer(429, b"Too many requests, please try again later."), -1)
    result = k8s.fail([m.config_map()], request_timeout=1)
    assert result["reason"] == "TooManyRequests" and "throttling" in result["msg"]


def test_a_hundred_warnings_do_not_break_the_connection(k8s):
    sloppy = m.config_map(**{f"x{number}": 1 for number in range(120)})
    result = k8s.apply([sloppy], validate={"fail_on_error": False}, apply=False)
    assert actions(result) == ["created"] and len(result["warnings"]) >= 100


def test_the_request_log_has_every_request_and_no_secret(k8s, proxy):
    k8s.apply([m.secret()], env={"K8S_TEMPLATE_LOG": "requests.log"})
    log = k8s.folder / "requests.log"
    lines = [line.split()[2:5] for line in log.read_text().splitlines()]
    assert sorted(f"{method} {path}" for method, path, _ in lines) == sorted(
        line.split("?")[0] for line in proxy.requests
    )
    assert ["PATCH", k8s.path("secrets", "secret"), "201"] in lines
    assert_no_leak(log.read_text())
    assert log.stat().st_mode & 0o777 == 0o600
    assert "K8S_TEMPLATE_LOG names no/log" in k8s.fail([m.secret()], env={"K8S_TEMPLATE_LOG": "no/log"})["msg"]
