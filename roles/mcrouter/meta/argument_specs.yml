---
argument_specs:
  main:
    short_description: Run mcrouter in front of a pool of memcached servers
    description: Applies one template with the Namespace, memcached and mcrouter, and waits for each in turn.
    options:
      mcrouter_name:
        description: The name of mcrouter's resources, and the prefix of memcached's.
        default: mcrouter
      mcrouter_namespace:
        description: The namespace. It is created, and never deleted.
        default: cache
      mcrouter_state:
        description: Whether to install or remove it.
        choices: [present, absent]
        default: present
      mcrouter_wait:
        description: Wait for each resource before writing the next.
        type: bool
        default: true
      mcrouter_wait_timeout:
        description: Seconds to wait for each resource.
        type: int
        default: 120
      mcrouter_pool_setup:
        description: Whether each key is on every server, or on one.
        choices: [replicated, sharded]
        default: replicated
      mcrouter_image:
        description: An image with C(mcrouter) on its PATH.
        default: docker.io/jphalip/mcrouter:0.36.0
      mcrouter_replicas:
        description: The number of mcrouter Pods.
        type: int
        default: 1
      mcrouter_port:
        description: The port that clients connect to.
        type: int
        default: 5000
      mcrouter_memcached_image:
        description: The memcached image.
        default: docker.io/library/memcached:1.6-alpine
      mcrouter_memcached_replicas:
        description: The number of memcached servers.
        type: int
        default: 3
      mcrouter_memcached_megabytes:
        description: The memory for items in each server.
        type: int
        default: 64
