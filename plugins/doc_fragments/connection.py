# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

# The binary embeds this file, and takes names, aliases, types and defaults from it.

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
notes:
  - Each connection option that is not set is taken from the variable C(K8S_AUTH_) plus its name or alias in capitals.
options:
  request_timeout:
    description: How many seconds one request may take, with its retries.
    type: int
    default: 30
  kubeconfig:
    description:
      - A kubeconfig as a path, a list of paths, or a mapping. On a local connection, Ansible searches for a
        path in C(files/), and the file may be encrypted with Ansible Vault.
      - The default is the service account of the Pod in which the task runs, or else E(KUBECONFIG), or else
        C(~/.kube/config).
    type: raw
  context:
    description: The kubeconfig's context to use.
    type: str
  host:
    description: The API server's URL.
    type: str
  api_key:
    description: A bearer token.
    type: str
  username:
    description: A user for basic authentication.
    type: str
  password:
    description: That user's password.
    type: str
  client_cert:
    description: A client certificate file.
    type: path
    aliases: [cert_file]
  client_key:
    description: That certificate's key file.
    type: path
    aliases: [key_file]
  ca_cert:
    description: A file with the certificates to trust.
    type: path
    aliases: [ssl_ca_cert]
  validate_certs:
    description: Verify the server's certificate. It is verified unless this or the kubeconfig says otherwise.
    type: bool
    aliases: [verify_ssl]
  proxy:
    description: An HTTP, HTTPS or SOCKS5 proxy. The default is the kubeconfig's, or else E(HTTPS_PROXY).
    type: str
  no_proxy:
    description: Hosts, domains and address ranges to reach directly, with commas. The default is E(NO_PROXY).
    type: str
  proxy_headers:
    description: Headers for the proxy.
    type: dict
    suboptions:
      proxy_basic_auth:
        description: C(user:password) for the C(Proxy-Authorization) header.
        type: str
      basic_auth:
        description: C(user:password) for the C(Authorization) header.
        type: str
      user_agent:
        description: The C(User-Agent) header.
        type: str
  persist_config:
    description: Write refreshed OIDC tokens back to the kubeconfig file. If not set, that is done where it is possible.
    type: bool
  impersonate_user:
    description: The user to act as.
    type: str
  impersonate_groups:
    description: The groups to act as.
    type: list
    elements: str
"""
