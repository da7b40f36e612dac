---
argument_specs:
  main:
    short_description: Run mcrouter in front of a pool of memcached servers
    description:
      - Applies one template with k8s_template, and waits for each object in turn.
    options:
      mcrouter_name:
        description: The name of mcrouter's objects, and the prefix of memcached's.
        default: mcrouter
      mcrouter_namespace:
        description: The namespace. The role creates it, and never deletes it.
        default: cache
      mcrouter_state:
        description: Whether to install or remove the objects.
        choices: [present, absent]
        default: present
      mcrouter_wait:
        description: Wait for each object before writing the next.
        type: bool
        default: true
      mcrouter_wait_timeout:
        description: How many seconds to wait for each object.
        type: int
        default: 120
      mcrouter_fail_fast:
        description: End the wait as soon as a Pod is stuck.
        type: bool
        default: false
      mcrouter_pool_setup:
        description: With V(replicated), each key is on every server. With V(sharded), it is on one of them.
        choices: [replicated, sharded]
        default: replicated
      mcrouter_image:
        description: An image that has mcrouter on its PATH.
        default: docker.io/jphalip/mcrouter:0.36.0
      mcrouter_replicas:
        description: The number of mcrouter's Pods.
        type: int
        default: 1
      mcrouter_port:
        description: The port on which mcrouter listens.
        type: int
        default: 5000
      mcrouter_memcached_image:
        description: The image of the memcached servers.
        default: docker.io/library/memcached:1.6-alpine
      mcrouter_memcached_replicas:
        description: The number of memcached servers.
        type: int
        default: 3
      mcrouter_memcached_megabytes:
        description: The memory for items in each server.
        type: int
        default: 64
