---
mcrouter_name: mcrouter
mcrouter_namespace: cache
mcrouter_state: present
mcrouter_wait: true
mcrouter_wait_timeout: 120
mcrouter_fail_fast: false
mcrouter_pool_setup: replicated

mcrouter_image: docker.io/jphalip/mcrouter:0.36.0
mcrouter_replicas: 1
mcrouter_port: 5000

mcrouter_memcached_image: docker.io/library/memcached:1.6-alpine
mcrouter_memcached_replicas: 3
mcrouter_memcached_megabytes: 64
