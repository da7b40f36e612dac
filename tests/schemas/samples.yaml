# Valid objects that between them have every field for which amendments.yaml says something.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {app: web, example.test/tier: front}, annotations: {Example.test/Note: any text}}
spec:
  replicas: 2
  selector: &selector {matchLabels: {app: web}}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}}
  template:
    metadata: &pod_metadata {labels: {app: web}}
    spec: &pod
      serviceAccountName: default
      nodeSelector: {pool: web}
      dnsPolicy: ClusterFirst
      preemptionPolicy: PreemptLowerPriority
      hostAliases: [{ip: 10.0.0.1, hostnames: [db]}]
      securityContext:
        runAsUser: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
        sysctls: [{name: net.ipv4.tcp_syncookies, value: "1"}]
      tolerations: [{key: a, operator: Equal, value: b, effect: NoSchedule}]
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, nodeTaintsPolicy: Honor, labelSelector: *selector}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: In, values: [web]}]}]
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 1, preference: {matchExpressions: [{key: fast, operator: Exists}]}}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 1
              podAffinityTerm: {topologyKey: host, labelSelector: {matchExpressions: [{key: app, operator: In, values: [web]}]}}
      initContainers: [{name: init, image: init, command: [sh], startupProbe: null}]
      containers:
        - name: web
          image: web:1
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: File
          ports: [{name: http, containerPort: 80, hostPort: 80, protocol: TCP}]
          env:
            - {name: A, value: "1"}
            - {name: B, valueFrom: {configMapKeyRef: {name: config, key: b}}}
            - {name: C, valueFrom: {secretKeyRef: {name: secret, key: c, optional: true}}}
            - {name: D, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: E, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
          envFrom: [{configMapRef: {name: config}}, {secretRef: {name: secret}}]
          resources: {requests: {cpu: 100m, memory: 64Mi}, limits: {cpu: 1}}
          livenessProbe: {httpGet: {path: /, port: http, scheme: HTTP, httpHeaders: [{name: Host, value: web}]}, periodSeconds: 5}
          readinessProbe: {tcpSocket: {port: 80}}
          startupProbe: {grpc: {port: 81}}
          lifecycle: {preStop: {exec: {command: [sleep, "1"]}}}
          securityContext: {capabilities: {drop: [ALL]}, readOnlyRootFilesystem: true, procMount: Default}
          volumeMounts: [{name: config, mountPath: /etc/web, mountPropagation: None}]
      volumes:
        - {name: config, configMap: {name: config, items: [{key: a, path: a}]}}
        - {name: secret, secret: {secretName: secret, defaultMode: 256}}
        - {name: scratch, emptyDir: {sizeLimit: 1Gi}}
        - {name: host, hostPath: {path: /tmp, type: Directory}}
        - {name: data, persistentVolumeClaim: {claimName: data}}
        - {name: share, nfs: {server: nas, path: /share}}
        - {name: driver, csi: {driver: a.example.test}}
        - name: mixed
          projected:
            sources:
              - {configMap: {name: config}}
              - {secret: {name: secret}}
              - {serviceAccountToken: {path: token}}
              - {downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db
  replicas: 1
  podManagementPolicy: Parallel
  updateStrategy: {type: OnDelete}
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      containers:
        - {name: db, image: db, imagePullPolicy: Always, ports: [{containerPort: 5432}], volumeMounts: [{name: data, mountPath: /data}]}
      volumes: [{name: data, persistentVolumeClaim: {claimName: ""}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchExpressions: [{key: app, operator: In, values: [agent]}]}
  updateStrategy: {type: OnDelete}
  template: {metadata: {labels: {app: agent}}, spec: {containers: [{name: agent, image: agent}]}}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: set}
spec:
  selector: {matchLabels: {app: set}}
  template: {metadata: {labels: {app: set}}, spec: {containers: [{name: set, image: set}]}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: backup}
spec:
  schedule: 0 3 * * *
  concurrencyPolicy: Forbid
  jobTemplate:
    metadata: {labels: {app: backup}}
    spec:
      backoffLimit: 1
      template: {metadata: {labels: {app: backup}}, spec: {restartPolicy: Never, containers: [{name: backup, image: backup}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate}
spec: {completionMode: NonIndexed, template: {spec: {restartPolicy: OnFailure, containers: [{name: migrate, image: migrate}]}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: manual}
spec:
  manualSelector: true
  selector: {matchLabels: {job: manual}}
  template: {metadata: {labels: {job: manual}}, spec: {restartPolicy: Never, containers: [{name: job, image: job}]}}
---
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: leader}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: renamed, labels: {kubernetes.io/metadata.name: a b}}}
---
apiVersion: v1
kind: Pod
metadata: {name: pod}
spec: {restartPolicy: Never, containers: [{name: pod, image: pod}]}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  type: NodePort
  externalTrafficPolicy: Local
  internalTrafficPolicy: Local
  ipFamilyPolicy: SingleStack
  sessionAffinity: ClientIP
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: http, protocol: TCP}, {name: https, port: 443, targetPort: 8443}]
---
{apiVersion: v1, kind: Service, metadata: {name: headless}, spec: {clusterIP: None, selector: {app: db}}}
---
{apiVersion: v1, kind: Service, metadata: {name: outside}, spec: {type: ExternalName, externalName: example.test}}
---
{apiVersion: v1, kind: Endpoints, metadata: {name: manual}, subsets: [{addresses: [{ip: 10.0.0.1}], ports: [{port: 80}]}]}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: config}, data: {a.conf: text}, binaryData: {b: YQ==}, immutable: false}
---
{apiVersion: v1, kind: Secret, metadata: {name: secret}, type: Opaque, data: {a: YQ==}, stringData: {b: text}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: web}, automountServiceAccountToken: false, imagePullSecrets: [{name: a}]}
---
{apiVersion: v1, kind: Namespace, metadata: {name: sample, labels: {team: shop}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], volumeMode: Filesystem, storageClassName: fast, resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: volume}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  persistentVolumeReclaimPolicy: Retain
  csi: {driver: a.example.test, volumeHandle: one}
---
{apiVersion: v1, kind: LimitRange, metadata: {name: limits}, spec: {limits: [{type: Container, default: {cpu: 1}}]}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: quota}, spec: {hard: {pods: 10}, scopes: [NotTerminating]}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec:
  ingressClassName: edge
  tls: [{hosts: [shop.example.test], secretName: tls}]
  rules:
    - host: shop.example.test
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}
---
{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: edge}, spec: {controller: example.test/edge}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web}
spec:
  podSelector: {matchLabels: {app: web}}
  policyTypes: [Ingress]
  ingress: [{from: [{ipBlock: {cidr: 10.0.0.0/8}}], ports: [{port: 80, protocol: TCP}]}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 5
  metrics:
    - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}}
    - {type: Pods, pods: {metric: {name: requests}, target: {type: AverageValue, averageValue: 10}}}
    - {type: External, external: {metric: {name: queue, selector: {matchExpressions: [{key: a b, operator: in}]}}, target: {type: Value, value: 10}}}
  behavior: {scaleDown: {selectPolicy: Min, policies: [{type: Pods, value: 1, periodSeconds: 60}]}}
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {name: old}
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 5}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {minAvailable: 1, unhealthyPodEvictionPolicy: AlwaysAllow, selector: {matchLabels: {app: web}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "shop:Reader"}
rules: [{apiGroups: [""], resources: [pods], verbs: [get]}, {nonResourceURLs: [/metrics], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reader}
subjects: [{kind: ServiceAccount, name: web, namespace: shop}, {kind: Group, name: staff}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: reader}
roleRef: {kind: Role, name: reader}
subjects: [{kind: ServiceAccount, name: web}]
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: fast}
provisioner: a.example.test
reclaimPolicy: Retain
volumeBindingMode: Immediate
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 10, preemptionPolicy: Never}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: sandbox}, handler: runsc}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: guard}
webhooks:
  - name: guard.example.test
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    clientConfig: {service: {name: guard, namespace: shop, path: /}}
    rules: [{apiGroups: [a.example.test], apiVersions: [v1], operations: [CREATE], resources: [things]}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: filler}
webhooks:
  - name: filler.example.test
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: Never
    clientConfig: {url: "https://filler.example.test"}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.metrics.example.test}
spec: {group: metrics.example.test, version: v1, groupPriorityMinimum: 100, versionPriority: 100}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pools.samples.example.test}
spec:
  group: samples.example.test
  scope: Namespaced
  names: {kind: Pool, plural: pools}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}, scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}}
      additionalPrinterColumns: [{name: Size, type: integer, jsonPath: .spec.size}]
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            status: {type: object, properties: {size: {type: integer}}}
            spec:
              type: object
              required: [size, mode]
              x-kubernetes-validations: [{rule: self.size < 100}]
              properties:
                size: {type: integer, minimum: 0, exclusiveMinimum: true}
                mode: {type: string, enum: [fast, safe], default: safe}
                port: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}
                owner: {type: string, nullable: true, pattern: "^[a-z]+$"}
                labels: {type: object, additionalProperties: {type: string}}
                values: {type: object, x-kubernetes-preserve-unknown-fields: true}
                extra: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
                match:
                  type: object
                  properties: {exact: {type: string}, prefix: {type: string}}
                  oneOf: [{not: {anyOf: [{required: [exact]}, {required: [prefix]}]}}, {required: [exact]}, {required: [prefix]}]
                address: {type: string, oneOf: [{format: ipv4}, {format: ipv6}]}
                word: {type: string, pattern: '^\S+$'}
                kept: {type: object, x-kubernetes-preserve-unknown-fields: true, required: [a]}
                filled: {type: object, minProperties: 1, additionalProperties: {type: string, default: x}}
                rows: {type: array, x-kubernetes-preserve-unknown-fields: true, items: {type: array, items: {type: object}}}
                members:
                  type: array
                  items:
                    type: object
                    required: [name]
                    oneOf: [{required: [host]}, {required: [address]}]
                    properties: {name: {type: string}, host: {type: string}, address: {type: string}}
---
apiVersion: samples.example.test/v1
kind: Pool
metadata: {name: pool, labels: {app: web}}
spec:
  size: 3
  mode: fast
  port: http
  owner: null
  labels: {a: b}
  values: {anything: {goes: 1}}
  extra: {apiVersion: v1, kind: ConfigMap, metadata: {name: inner}, data: {a: b}}
  match: {prefix: /api}
  address: 10.0.0.1
  word: "no\u00a0break"
  kept: {a: null}
  filled: {a: null}
  rows: [[{b: 1}]]
  members: [{name: one, host: a}, {name: two, address: b}]
