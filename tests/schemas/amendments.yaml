# What API servers enforce, where their OpenAPI documents say more or less than that. generate.py adds it to the
# schemas, and tests/cluster/test_check.py holds it against a real server.

# These replace OpenAPI's own lists, which name many fields that a server does not ask for, such as roleRef.apiGroup.
required:
  admissionregistration.v1.MutatingWebhook: name clientConfig sideEffects admissionReviewVersions
  admissionregistration.v1.RuleWithOperations: apiGroups apiVersions operations resources
  admissionregistration.v1.ServiceReference: namespace name
  admissionregistration.v1.ValidatingWebhook: name clientConfig sideEffects admissionReviewVersions
  admissionregistration.v1.Validation: expression
  apiextensions.v1.CustomResourceColumnDefinition: name type jsonPath
  apiextensions.v1.CustomResourceDefinition: spec
  apiextensions.v1.CustomResourceDefinitionNames: plural kind
  apiextensions.v1.CustomResourceDefinitionSpec: group names scope versions
  apiextensions.v1.CustomResourceDefinitionVersion: name schema
  apiextensions.v1.CustomResourceSubresourceScale: specReplicasPath statusReplicasPath
  apiextensions.v1.CustomResourceValidation: openAPIV3Schema
  apiextensions.v1.ServiceReference: namespace name
  apiextensions.v1.ValidationRule: rule
  apiextensions.v1.WebhookConversion: conversionReviewVersions clientConfig
  apiregistration.v1.APIService: spec
  apiregistration.v1.APIServiceSpec: version groupPriorityMinimum versionPriority
  apps.v1.DaemonSet: spec
  apps.v1.DaemonSetSpec: selector template
  apps.v1.Deployment: spec
  apps.v1.DeploymentSpec: selector template
  apps.v1.ReplicaSet: spec
  apps.v1.ReplicaSetSpec: selector template
  apps.v1.StatefulSet: spec
  apps.v1.StatefulSetSpec: selector template
  autoscaling.v1.CrossVersionObjectReference: kind name
  autoscaling.v1.HorizontalPodAutoscaler: spec
  autoscaling.v1.HorizontalPodAutoscalerSpec: scaleTargetRef maxReplicas
  autoscaling.v2.CrossVersionObjectReference: kind name
  autoscaling.v2.ExternalMetricSource: metric target
  autoscaling.v2.HPAScalingPolicy: type value periodSeconds
  autoscaling.v2.HorizontalPodAutoscaler: spec
  autoscaling.v2.HorizontalPodAutoscalerSpec: scaleTargetRef maxReplicas
  autoscaling.v2.MetricIdentifier: name
  autoscaling.v2.MetricSpec: type
  autoscaling.v2.MetricTarget: type
  autoscaling.v2.PodsMetricSource: metric target
  autoscaling.v2.ResourceMetricSource: name target
  batch.v1.CronJob: spec
  batch.v1.CronJobSpec: schedule jobTemplate
  batch.v1.Job: spec
  batch.v1.JobSpec: template
  batch.v1.JobTemplateSpec: spec
  core.v1.CSIPersistentVolumeSource: driver volumeHandle
  core.v1.CSIVolumeSource: driver
  core.v1.ConfigMapEnvSource: name
  core.v1.ConfigMapKeySelector: name key
  core.v1.ConfigMapProjection: name
  core.v1.ConfigMapVolumeSource: name
  core.v1.Container: name image
  core.v1.ContainerPort: containerPort
  core.v1.DownwardAPIVolumeFile: path
  core.v1.EndpointAddress: ip
  core.v1.EndpointPort: port
  core.v1.EnvVar: name
  core.v1.GRPCAction: port
  core.v1.HTTPGetAction: port
  core.v1.HTTPHeader: name
  core.v1.HostAlias: ip
  core.v1.HostPathVolumeSource: path
  core.v1.KeyToPath: key path
  core.v1.LimitRangeItem: type
  core.v1.NFSVolumeSource: server path
  core.v1.NodeSelector: nodeSelectorTerms
  core.v1.NodeSelectorRequirement: key operator
  core.v1.ObjectFieldSelector: fieldPath
  core.v1.PersistentVolume: spec
  core.v1.PersistentVolumeClaim: spec
  core.v1.PersistentVolumeClaimSpec: accessModes resources
  core.v1.PersistentVolumeClaimVolumeSource: claimName
  core.v1.PersistentVolumeSpec: accessModes capacity
  core.v1.Pod: spec
  core.v1.PodAffinityTerm: topologyKey
  core.v1.PodSpec: containers
  core.v1.PodTemplateSpec: spec
  core.v1.PreferredSchedulingTerm: weight
  core.v1.ResourceFieldSelector: resource
  core.v1.SeccompProfile: type
  core.v1.SecretEnvSource: name
  core.v1.SecretKeySelector: name key
  core.v1.SecretProjection: name
  core.v1.SecretVolumeSource: secretName
  core.v1.Service: spec
  core.v1.ServiceAccountTokenProjection: path
  core.v1.ServicePort: port
  core.v1.Sysctl: name
  core.v1.TCPSocketAction: port
  core.v1.TopologySpreadConstraint: maxSkew topologyKey whenUnsatisfiable
  core.v1.Volume: name
  core.v1.VolumeMount: name mountPath
  core.v1.VolumeResourceRequirements: requests
  core.v1.WeightedPodAffinityTerm: weight podAffinityTerm
  meta.v1.LabelSelectorRequirement: key operator
  networking.v1.HTTPIngressPath: pathType backend
  networking.v1.HTTPIngressRuleValue: paths
  networking.v1.IPBlock: cidr
  networking.v1.Ingress: spec
  networking.v1.IngressClass: spec
  networking.v1.IngressClassSpec: controller
  networking.v1.IngressServiceBackend: name port
  node.v1.RuntimeClass: handler
  rbac.v1.ClusterRoleBinding: roleRef
  rbac.v1.PolicyRule: verbs
  rbac.v1.RoleBinding: roleRef
  rbac.v1.RoleRef: kind name
  rbac.v1.Subject: kind name
  storage.v1.StorageClass: provisioner

# A server does not always hold these fields to their enumerations. For a Service, the conditions below say when.
open:
  core.v1.ServiceSpec: externalTrafficPolicy internalTrafficPolicy ipFamilyPolicy ipFamilies
  core.v1.SecurityContext: procMount
  core.v1.Lifecycle: stopSignal
  core.v1.PodSecurityContext: supplementalGroupsPolicy

# More keywords for single fields. src/engine/schema/formats.rs defines the formats.
fields:
  apiextensions.v1.CustomResourceDefinitionSpec: {scope: {enum: [Cluster, Namespaced]}}
  apps.v1.DeploymentSpec: {replicas: {minimum: 0}}
  apps.v1.StatefulSetSpec: {replicas: {minimum: 0}}
  autoscaling.v2.HPAScalingPolicy: {type: {enum: [Percent, Pods]}}
  autoscaling.v2.HPAScalingRules: {selectPolicy: {enum: [Disabled, Max, Min]}}
  autoscaling.v2.MetricSpec: {type: {enum: [ContainerResource, External, Object, Pods, Resource]}}
  autoscaling.v2.MetricTarget: {type: {enum: [AverageValue, Utilization, Value]}}
  core.v1.ConfigMap: {data: &keys {propertyNames: {format: data-key}}, binaryData: *keys}
  core.v1.Container: {name: &label {format: dns-label}}
  core.v1.ContainerPort:
    containerPort: &port {minimum: 1, maximum: 65535}
    hostPort: {minimum: 0, maximum: 65535}
    name: &port_name {format: port-name}
  core.v1.PodSpec:
    nodeSelector: &labels {propertyNames: {format: label-key}, additionalProperties: {type: string, format: label-value}}
    serviceAccountName: {format: dns-subdomain}
  core.v1.Secret: {data: *keys, stringData: *keys}
  core.v1.ServicePort: {port: *port, name: *label}
  core.v1.Volume: {name: *label}
  meta.v1.LabelSelector: {matchLabels: *labels}
  meta.v1.LabelSelectorRequirement: {operator: {enum: [DoesNotExist, Exists, In, NotIn]}}
  rbac.v1.RoleRef: {kind: {enum: [ClusterRole, Role]}}
  rbac.v1.Subject: {kind: {enum: [Group, ServiceAccount, User]}}

# A type needs one of these fields.
one_of:
  admissionregistration.v1.WebhookClientConfig: service url
  autoscaling.v2.MetricSpec: containerResource external object pods resource
  autoscaling.v2.MetricTarget: averageUtilization averageValue value
  core.v1.EnvFromSource: configMapRef secretRef
  core.v1.EnvVarSource: configMapKeyRef fieldRef fileKeyRef resourceFieldRef secretKeyRef
  core.v1.LifecycleHandler: exec httpGet sleep tcpSocket
  core.v1.Probe: exec grpc httpGet tcpSocket
  networking.v1.IngressBackend: resource service
  networking.v1.IngressSpec: defaultBackend rules
  networking.v1.ServiceBackendPort: name number

# More keywords for whole types.
conditions:
  core.v1.HTTPGetAction: &probed {allOf: [{properties: {port: *port_name}}]}
  core.v1.TCPSocketAction: *probed
  core.v1.ServicePort: {allOf: [{properties: {targetPort: *port_name}}]}
  core.v1.ServiceSpec:
    allOf:
      - if: {required: [type], properties: {type: {enum: [LoadBalancer, NodePort]}}}
        then: {properties: {externalTrafficPolicy: &traffic {enum: ["", Cluster, Local]}}}
      - if: {required: [type], properties: {type: {const: ExternalName}}}
        else:
          properties:
            internalTrafficPolicy: *traffic
            ipFamilyPolicy: {enum: ["", PreferDualStack, RequireDualStack, SingleStack]}
      - if:
          anyOf:
            - {required: [type], properties: {type: {const: ExternalName}}}
            - {required: [clusterIP], properties: {clusterIP: {const: None}}}
            - {required: [clusterIPs]}
        else: {required: [ports]}
      - if: {properties: {ports: {minItems: 2}}}
        then: {properties: {ports: {items: {required: [name]}}}}
  rbac.v1.PolicyRule: {if: {required: [nonResourceURLs]}, else: {required: [apiGroups, resources]}}
  rbac.v1.ClusterRoleBinding:
    allOf:
      - properties:
          subjects:
            items: {if: {required: [kind], properties: {kind: {const: ServiceAccount}}}, then: {required: [namespace]}}

# These take the place of OpenAPI's definitions.
types:
  api.resource.Quantity: {type: [string, number], format: quantity}
  util.intstr.IntOrString: {type: [string, integer]}
  pkg.runtime.RawExtension: {}
