# What "ready" means for the custom resources that we know. The first row that matches an object is used.
#
# The heuristics in heuristics.rs apply to every kind. Having a row also means that the kind gets a status, so an object
# without one is not ready yet. The keys of a row add what the heuristics cannot know:
#
#   groups, kinds   Names, separated by spaces. A leading * matches any prefix. Without kinds, every kind matches.
#   when            The row matches only if the path has one of these values. An empty list accepts any value.
#   silent          The object may never get a status.
#   needs           Conditions that must be present and true.
#   ignores         Conditions that say nothing about readiness.
#   ready           Every value at the path must be one of these. This replaces the heuristics for phases and states.
#   failed          Values at the path that mean the object has failed for good.
#   equal           Pairs of paths that must have the same value. If the first is missing, it counts as 0.
#
# In a path, * matches every key or item, and | separates alternative paths.

# Kinds in any group that only hold settings for other objects
- {groups: "*", kinds: "*Template *ProviderConfig *ProviderConfigUsage", silent: true}

# Gateway API
- {groups: gateway.networking.k8s.io, kinds: Gateway, needs: [Accepted, Programmed]}
- {groups: gateway.networking.k8s.io, kinds: "GatewayClass *Route *Policy", needs: [Accepted]}
- {groups: gateway.networking.k8s.io, kinds: ReferenceGrant, silent: true}

# Other gateways and meshes
- {groups: projectcontour.io, kinds: HTTPProxy, ready: {status.currentStatus: [valid]}}
- {groups: projectcontour.io, kinds: ExtensionService, needs: [Valid]}
- groups: gateway.solo.io gloo.solo.io
  ready: {status.state|status.statuses.*.state: [Accepted, "1"]}
- {groups: install.istio.io, kinds: IstioOperator, ready: {status.status: [HEALTHY]}}
- {groups: networking.istio.io security.istio.io telemetry.istio.io extensions.istio.io, silent: true}
- {groups: networking.gke.io, kinds: ManagedCertificate, ready: {status.certificateStatus: [Active]}}

# cert-manager
- {groups: cert-manager.io certmanager.k8s.io, needs: [Ready]}

# Flux
- {groups: source.toolkit.fluxcd.io, kinds: HelmRepository, when: {spec.type: [oci]}, silent: true}
- {groups: notification.toolkit.fluxcd.io, kinds: Alert Provider, silent: true}
- {groups: "*.toolkit.fluxcd.io", needs: [Ready]}

# Argo CD, Rollouts, Workflows and Events, and the GitOps Promoter
- groups: argoproj.io
  kinds: Application
  ignores: [OrphanedResourceWarning]
  ready: {status.health.status: [Healthy], status.sync.status: [Synced]}
- {groups: argoproj.io, kinds: ApplicationSet, needs: [ResourcesUpToDate]}
- groups: argoproj.io
  kinds: Rollout
  when: {status.phase: []}
  ignores: [Progressing, Completed, Healthy]
  ready: {status.phase: [Healthy]}
- {groups: argoproj.io, kinds: Rollout, needs: [Available], equal: [[status.updatedReplicas, status.replicas]]}
- groups: argoproj.io
  kinds: AnalysisRun Experiment
  ignores: [Progressing]
  ready: {status.phase: [Successful]}
  failed: {status.phase: [Failed, Error]}
- {groups: argoproj.io, kinds: Workflow, ready: {status.phase: [Succeeded]}, failed: {status.phase: [Failed, Error]}}
- {groups: argoproj.io, kinds: CronWorkflow AppProject, silent: true}
- {groups: argoproj.io, kinds: EventBus EventSource Sensor, needs: [Deployed]}
- {groups: promoter.argoproj.io, kinds: ControllerConfiguration, silent: true}
- groups: promoter.argoproj.io
  when: {status.environments.*.phase: []}
  needs: [Ready]
  ready: {status.environments.*.phase: [success]}
- {groups: promoter.argoproj.io, needs: [Ready]}

# Other progressive delivery
- {groups: flagger.app, kinds: Canary, ready: {status.phase: [Initialized, Succeeded]}}
- {groups: flagger.app, silent: true}
- {groups: rollouts.kruise.io, kinds: Rollout, ready: {status.phase: [Healthy]}}
- groups: apps.kruise.io
  kinds: CloneSet StatefulSet
  equal: [[status.updatedReadyReplicas|status.updatedAvailableReplicas|status.readyReplicas, spec.replicas]]
- {groups: apps.kruise.io, kinds: DaemonSet, equal: [[status.numberReady, status.desiredNumberScheduled]]}
- {groups: apps.kruise.io, kinds: BroadcastJob, ready: {status.phase: [completed]}, failed: {status.phase: [failed]}}
- {groups: lifecycle.keptn.sh, kinds: KeptnAppVersion KeptnWorkloadVersion KeptnTask, ready: {status.status: [Succeeded]}}
- {groups: metrics.keptn.sh, kinds: KeptnMetric Analysis}

# Crossplane, and other clouds' controllers
- {groups: pkg.crossplane.io, kinds: Provider Configuration Function, needs: [Installed, Healthy]}
- {groups: pkg.crossplane.io, kinds: "*Revision"}
- {groups: apiextensions.crossplane.io, kinds: CompositeResourceDefinition, needs: [Established]}
- {groups: "*pkg.crossplane.io apiextensions.crossplane.io secrets.crossplane.io", silent: true}
- {groups: "*.crossplane.io *.upbound.io", kinds: StoreConfig, silent: true}
- {groups: "*.crossplane.io *.upbound.io", needs: [Ready]}
- {groups: "*.services.k8s.aws", needs: [ACK.ResourceSynced]}
- {groups: core.cnrm.cloud.google.com, ready: {status.healthy: ["true"]}}
- {groups: "*.cnrm.cloud.google.com", needs: [Ready]}
- {groups: services.cloud.sap.com, needs: [Ready]}
- {groups: pulumi.com, kinds: Stack}
- {groups: karpenter.sh karpenter.k8s.aws, kinds: NodePool NodeClaim EC2NodeClass, needs: [Ready]}
- {groups: iammanager.keikoproj.io, kinds: Iamrole, ready: {status.state: [Ready]}}

# Cluster API
- {groups: cluster.x-k8s.io, kinds: Cluster, ready: {status.phase: [Provisioned]}}
- {groups: cluster.x-k8s.io, kinds: Machine MachineDeployment MachinePool, ready: {status.phase: [Running]}}
- {groups: cluster.x-k8s.io, kinds: MachineHealthCheck, equal: [[status.currentHealthy, status.expectedMachines]]}
- {groups: controlplane.cluster.x-k8s.io addons.cluster.x-k8s.io, kinds: "*ControlPlane ClusterResourceSet"}

# Knative and KServe
- {groups: serving.knative.dev operator.knative.dev sources.knative.dev messaging.knative.dev, needs: [Ready]}
- {groups: eventing.knative.dev, kinds: Broker Trigger, needs: [Ready]}
- groups: serving.kserve.io
  kinds: InferenceService
  when: {status.modelStatus.transitionStatus: [InProgress, BlockedByFailedLoad, InvalidSpec]}
  ready: {status.modelStatus.transitionStatus: [UpToDate]}
- {groups: serving.kserve.io, kinds: InferenceService InferenceGraph, needs: [Ready]}
- {groups: serving.kserve.io, kinds: "*ServingRuntime", silent: true}

# KEDA
- {groups: keda.sh, kinds: ScaledObject ScaledJob, needs: [Ready]}
- {groups: keda.sh, kinds: "*TriggerAuthentication", silent: true}

# Secrets
- {groups: external-secrets.io, needs: [Ready]}
- {groups: generators.external-secrets.io, silent: true}
- {groups: kubernetes-client.io, kinds: ExternalSecret, ready: {status.status: [SUCCESS]}}
- {groups: bitnami.com, kinds: SealedSecret}
- {groups: onepassword.com, kinds: OnePasswordItem, needs: [Ready]}

# Monitoring
- {groups: monitoring.coreos.com, kinds: Prometheus PrometheusAgent Alertmanager ThanosRuler, needs: [Available]}
- {groups: monitoring.coreos.com, silent: true}
- groups: operator.victoriametrics.com
  kinds: VMAgent VMAlert VMAlertmanager VMAuth VMCluster VMSingle
  ready: {status.updateStatus|status.clusterStatus: [operational]}
- {groups: grafana.integreatly.org, kinds: Grafana, ready: {status.stage: [complete], status.stageStatus: [success]}}
- groups: grafana.integreatly.org
  when: {status.NoMatchingInstances: ["true"]}
  ready: {status.NoMatchingInstances: ["false"]}
- {groups: grafana.integreatly.org}
- {groups: jaegertracing.io, kinds: Jaeger, ready: {status.phase: [Running]}}
- {groups: kiali.io, kinds: Kiali}
- {groups: datadoghq.com, kinds: DatadogMetric DatadogMonitor}
- {groups: core.humio.com, kinds: HumioAction HumioAlert HumioCluster HumioIngestToken HumioParser HumioRepository HumioView,
   ready: {status.state: [Exists, Running]}}

# OLM and OpenShift
- groups: operators.coreos.com
  kinds: Subscription
  ignores: [InstallPlanMissing]
  ready: {status.state: [AtLatestKnown]}
- {groups: operators.coreos.com, kinds: ClusterServiceVersion, ready: {status.phase: [Succeeded]}}
- {groups: operators.coreos.com, kinds: InstallPlan, ready: {status.phase: [Complete]}, failed: {status.phase: [Failed]}}
- {groups: operators.coreos.com, kinds: CatalogSource, ready: {status.connectionState.lastObservedState: [READY]}}
- {groups: route.openshift.io, kinds: Route, needs: [Admitted]}
- groups: apps.openshift.io
  kinds: DeploymentConfig
  needs: [Available, Progressing]
  equal: [[status.updatedReplicas|status.replicas, spec.replicas], [status.availableReplicas, spec.replicas]]
- groups: build.openshift.io
  kinds: Build
  ready: {status.phase: [Complete]}
  failed: {status.phase: [Failed, Error, Cancelled]}
- {groups: config.openshift.io operator.openshift.io, kinds: ClusterOperator IngressController, needs: [Available]}
- {groups: machineconfiguration.openshift.io, kinds: MachineConfigPool, needs: [Updated]}
- {groups: apps.3scale.net, kinds: APIManager, needs: [Available]}
- {groups: capabilities.3scale.net, kinds: Backend Product, needs: [Synced]}
- {groups: capabilities.3scale.net}
- {groups: policy.open-cluster-management.io, kinds: OperatorPolicy, needs: [Compliant]}
- {groups: policy.open-cluster-management.io, kinds: Policy ConfigurationPolicy CertificatePolicy}
- {groups: nmstate.io, kinds: NodeNetworkConfigurationPolicy, needs: [Available]}
- {groups: kubevirt.io cdi.kubevirt.io, kinds: VirtualMachineInstance DataVolume, needs: [Ready]}
- groups: tower.ansible.com
  kinds: AnsibleJob
  ready: {status.ansibleJobResult.status: [successful]}
  failed: {status.ansibleJobResult.status: [failed, error, canceled]}

# Messaging and streams
- {groups: kafka.strimzi.io, kinds: KafkaNodePool KafkaRebalance}
- {groups: kafka.strimzi.io, needs: [Ready]}
- {groups: platform.confluent.io, kinds: Kafka Zookeeper KRaftController Connect ControlCenter KsqlDB SchemaRegistry,
   ready: {status.phase: [RUNNING]}}
- {groups: rabbitmq.com, kinds: RabbitmqCluster, needs: [ClusterAvailable, AllReplicasReady]}
- {groups: rabbitmq.com, needs: [Ready]}
- {groups: zookeeper.pravega.io, kinds: ZookeeperCluster, equal: [[status.readyReplicas, spec.replicas]]}
- groups: flink.apache.org
  when: {spec.job.state: [suspended]}
  ready: {status.jobStatus.state: [SUSPENDED, FINISHED, CANCELED]}
- {groups: flink.apache.org, kinds: FlinkDeployment}
- groups: sparkoperator.k8s.io
  kinds: SparkApplication
  ready: {status.applicationState.state: [RUNNING, COMPLETED]}
  failed: {status.applicationState.state: [FAILED]}
- groups: numaplane.numaproj.io
  when: {spec.*.spec.lifecycle.desiredPhase: [Paused]}
  ignores: [ChildResourcesHealthy, MonoVertexPausingOrPaused, PipelinePausingOrPaused]
- {groups: numaflow.numaproj.io numaplane.numaproj.io}
- {groups: camel.apache.org, kinds: Integration, needs: [Ready]}

# Search
- {groups: "*.k8s.elastic.co", kinds: Elasticsearch, ready: {status.health: [green], status.phase: [Ready]}}
- {groups: "*.k8s.elastic.co", kinds: Kibana ApmServer Beat Agent EnterpriseSearch ElasticMapsServer Logstash,
   ready: {status.health: [green]}}
- {groups: solr.apache.org, kinds: SolrCloud, equal: [[status.readyReplicas, spec.replicas], [status.upToDateNodes, spec.replicas]]}

# Databases
- {groups: postgresql.cnpg.io, kinds: Cluster, ready: {status.phase: [Cluster in healthy state]}}
- {groups: postgresql.cnpg.io, kinds: Backup, ready: {status.phase: [completed]}, failed: {status.phase: [failed]}}
- {groups: acid.zalan.do, kinds: postgresql, ready: {status.PostgresClusterStatus: [Running]}}
- groups: postgres-operator.crunchydata.com
  kinds: PostgresCluster
  equal: [[status.instances.*.readyReplicas, status.instances.*.replicas]]
- {groups: "*.percona.com", kinds: PerconaXtraDBCluster PerconaServerMongoDB PerconaServerMySQL PerconaPGCluster,
   ready: {status.state: [ready]}}
- {groups: k8s.mariadb.com mariadb.mmontes.io}
- {groups: mysql.oracle.com, kinds: InnoDBCluster, ready: {status.cluster.status: [ONLINE]}}
- {groups: mongodbcommunity.mongodb.com, kinds: MongoDBCommunity, ready: {status.phase: [Running]}}
- {groups: redis.redis.opstreelabs.in, kinds: RedisCluster, ready: {status.state: [Ready]}}
- {groups: cassandra.datastax.com, kinds: CassandraDatacenter, needs: [Ready]}
- {groups: "*.altinity.com", kinds: ClickHouseInstallation ClickHouseKeeperInstallation, ready: {status.status: [Completed]}}
- {groups: db.atlasgo.io, needs: [Ready]}

# Storage and backups
- {groups: snapshot.storage.k8s.io, kinds: VolumeSnapshot VolumeSnapshotContent, ready: {status.readyToUse: ["true"]}}
- {groups: objectbucket.io, kinds: ObjectBucketClaim, ready: {status.phase: [Bound]}}
- {groups: ceph.rook.io, kinds: CephCluster, ready: {status.ceph.health: [HEALTH_OK]}}
- {groups: ceph.rook.io ocs.openshift.io, kinds: CephObjectStore CephBlockPool CephFilesystem StorageCluster}
- {groups: minio.min.io, kinds: Tenant, ready: {status.currentState: [Initialized]}}
- {groups: trident.netapp.io, kinds: TridentOrchestrator TridentBackendConfig}
- groups: "*.netapp.io"
  kinds: Backup Snapshot ResourceBackup ResticVolumeBackup ExecHooksRun
  ready: {status.state: [Completed]}
  failed: {status.state: [Failed]}
- {groups: "*.netapp.io", kinds: AppVault}
- groups: velero.io
  kinds: Backup Restore
  ready: {status.phase: [Completed]}
  failed: {status.phase: [Failed, PartiallyFailed, FailedValidation]}

# Others
- {groups: k8s.keycloak.org, kinds: Keycloak, needs: [Ready]}
- {groups: kyverno.io, kinds: Policy ClusterPolicy}
- {groups: core.spinkube.dev, kinds: SpinApp, needs: [Available]}
- {groups: work.karmada.io, kinds: ResourceBinding ClusterResourceBinding, needs: [Scheduled, FullyApplied]}
