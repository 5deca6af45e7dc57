# Alert rules for Prometheus. They expect the scrape job to be called dsec; see docs/monitoring.md.
groups:
  - name: dsec
    rules:
      - alert: DsecTargetDown
        expr: up{job="dsec"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: The process is down or out of reach, or Prometheus has the wrong token.

      - alert: DsecPlatformFaults
        expr: sum by (code) (increase(dsec_errors_total{fault="platform", code!~"overloaded|unavailable"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Clients were given {{ $labels.code }}"
          description: Those rollouts have no reward. Search the logs for platform_fault, which has each request's id.

      - alert: DsecRefusingWork
        expr: sum by (code) (rate(dsec_errors_total{code=~"overloaded|unavailable"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Requests keep failing as {{ $labels.code }}"
          description: Clients retry for a minute and then raise. The platform_fault lines say what is short or away.

      - alert: DsecSandboxesLost
        expr: increase(dsec_sandboxes_ended_total{state="lost"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has lost sandboxes"
          description: They died without being stopped. The node's log has a line with the reason for each.

      - alert: DsecSlowCreates
        expr: histogram_quantile(0.9, sum by (instance, le) (rate(dsec_create_duration_seconds_bucket{backend="container"}[5m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One create in ten takes over 5 s on {{ $labels.instance }}"
          description: dsec_create_step_duration_seconds shows the step. The step ready is the workload's own.

      - alert: DsecQueueStuck
        expr: dsec_queue_length{queue!="calls"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The queue {{ $labels.queue }} on {{ $labels.instance }} does not empty"
          description: For requests raise server.max_requests, for places node.max_sandboxes, and for admission add nodes.

      - alert: DsecNodeExhausted
        expr: dsec_node_exhausted == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has run out of something that sandboxes share"
          description: Creates are refused, and commands raise node_exhausted, whose message names the resource.

      - alert: DsecNodeMemoryLow
        expr: dsec_node_memory_available_bytes / dsec_node_memory_bytes < 0.02
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has under 2% of its memory available"
          description: The node may have to kill commands. Give it swap, or raise memory.reserve_mb.

      - alert: DsecStoreFailing
        expr: increase(dsec_store_read_failures_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read layers from the store"
          description: Sandboxes on those layers raise layer_unavailable. Check the store, then run dsec image check.

      - alert: DsecCacheTooSmall
        expr: rate(dsec_cache_refetches_total[15m]) > 1 and rate(dsec_cache_refetches_total[15m]) > rate(dsec_cache_misses_total[15m]) / 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Most of what {{ $labels.instance }} fetches, it has fetched before"
          description: Raise store.cache_mb.

      - alert: DsecNodesOut
        expr: max by (state) (dsec_nodes{state=~"away|lost"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of the nodes are {{ $labels.state }}"
          description: dsec nodes names them. Remove a retired one with dsec nodes rm.

      - alert: DsecNoNodeReady
        expr: dsec_nodes{state="ready"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The gateway {{ $labels.instance }} has no node for new sandboxes"
          description: Every create through it fails.

      - alert: DsecEtcdUnreachable
        expr: dsec_etcd_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach etcd"
          description: Sandboxes run on, but keys, projects and the cluster's members cannot change.

      - alert: DsecDescriptorsLow
        expr: process_open_fds{job="dsec"} / process_max_fds{job="dsec"} > 0.6
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses most of its file descriptors"
          description: It keeps the rest for requests, and will turn new connections away. Raise LimitNOFILE.
