use serde_json::json;

use super::Readiness::Assumed;
use super::*;
use crate::testing::yaml;

#[test]
fn each_built_in_kind_has_its_rule() {
    let pending = |text: &str| Pending(text.into());
    let unseen = || pending("its controller has not seen the change yet");
    let cases = [
        ("apps/v1 Deployment", "spec: {replicas: 3}", unseen()),
        (
            "apps/v1 Deployment",
            "spec: {replicas: 3}, status: {observedGeneration: 2, replicas: 3, updatedReplicas: 3, readyReplicas: 2}",
            pending("2/3 ready"),
        ),
        (
            "apps/v1 Deployment",
            "status: {observedGeneration: 2, replicas: 2, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1}",
            pending("1/2 ready, 1 old or surplus"),
        ),
        (
            "apps/v1 Deployment",
            "status: {observedGeneration: 1, conditions: [{type: Progressing, reason: ProgressDeadlineExceeded}]}",
            unseen(),
        ),
        ("apps/v1 Deployment", "spec: {replicas: 0}, status: {observedGeneration: 2}", Ready),
        (
            "apps/v1 StatefulSet",
            "spec: {replicas: 2}, status: {observedGeneration: 2, replicas: 2, readyReplicas: 2, updatedReplicas: 1}",
            pending("1/2 updated"),
        ),
        (
            "apps/v1 StatefulSet",
            "spec: {replicas: 2, updateStrategy: {rollingUpdate: {partition: 1}}}, status: {observedGeneration: 2, replicas: 2, readyReplicas: 2, updatedReplicas: 1}",
            Ready,
        ),
        (
            "apps/v1 DaemonSet",
            "status: {observedGeneration: 2, desiredNumberScheduled: 2, numberReady: 2, numberAvailable: 2, updatedNumberScheduled: 1}",
            pending("1/2 updated"),
        ),
        ("batch/v1 Job", "status: {startTime: now, active: 1}", pending("0/1 complete")),
        (
            "batch/v1 Job",
            "status: {conditions: [{type: Failed, status: 'True', reason: Why}]}",
            Failed("the Job failed: Why".into()),
        ),
        ("v1 Pod", "status: {phase: Failed}", Failed("the Pod failed".into())),
        ("v1 PersistentVolumeClaim", "status: {phase: Pending}", pending("not bound")),
        ("v1 Service", "spec: {type: LoadBalancer}", pending("no external address")),
        (
            "v1 Service",
            "spec: {type: LoadBalancer}, status: {loadBalancer: {ingress: [{hostname: h}]}}",
            Ready,
        ),
        ("apiregistration.k8s.io/v1 APIService", "status: {}", pending("no Available condition yet")),
        (
            "x.io/v1 Widget",
            "status: {conditions: [{type: Ready, status: 'True', observedGeneration: 1}]}",
            unseen(),
        ),
        (
            "x.io/v1 Widget",
            "status: {conditions: [{type: Stalled, status: 'True'}]}",
            Failed("Stalled is True".into()),
        ),
        ("x.io/v1 Widget", "status: {observedGeneration: 2}", Assumed),
        ("x.io/v1 Widget", "status: {observedGeneration: '1'}", unseen()),
    ];
    for (kind, rest, expected) in cases {
        let (api_version, kind) = kind.split_once(' ').unwrap();
        let text =
            format!("{{apiVersion: {api_version}, kind: {kind}, metadata: {{generation: 2}}, {rest}}}");
        assert_eq!(of(&yaml(&text)), expected, "{text}");
    }
}

/// An object of generation 2. `conditions` are written as `Type=Status/Reason@generation`.
fn custom(kind: &str, conditions: &str, rest: &str) -> Value {
    let (group, kind) = kind.split_once(' ').unwrap();
    let mut object =
        yaml(&format!("{{apiVersion: {group}/v1, kind: {kind}, metadata: {{generation: 2}}, {rest}}}"));
    let parse = |text: &str| {
        let (text, generation) =
            text.split_once('@').map_or((text, None), |(text, at)| (text, at.parse::<u8>().ok()));
        let (name, rest) = text.split_once('=').unwrap();
        let (status, reason) = rest.split_once('/').unwrap_or((rest, ""));
        json!({"type": name, "status": status, "reason": reason, "observedGeneration": generation})
    };
    if !conditions.is_empty() {
        object["status"]["conditions"] = conditions.split(' ').map(parse).collect();
    }
    object
}

fn verdict(object: &Value) -> &'static str {
    match of(object) {
        Ready => "ready",
        Assumed => "assumed",
        Pending(_) => "pending",
        Failed(_) => "failed",
    }
}

#[test]
fn an_unknown_kind_is_judged_by_the_conventions_of_operators() {
    for (conditions, rest, expected) in [
        ("", "", "assumed"),
        ("", "status: {url: x}", "assumed"),
        ("Ready=True OptionalThingReady=False Paused=False", "", "ready"),
        ("Ready=True Synced=False", "", "pending"),
        ("Ready=True Degraded=True", "", "pending"),
        ("Ready=True Degraded=True@1", "", "ready"),
        ("Ready=Unknown", "", "pending"),
        ("Ready=True Reconciling=True", "", "pending"),
        ("Available=True Progressing=True/NewReplicaSetAvailable", "", "ready"),
        ("Available=True Progressing=True/ReplicaSetUpdated", "", "pending"),
        ("Available=True Progressing=False/ProgressDeadlineExceeded", "", "pending"),
        ("Accepted=True Programmed=False", "", "pending"),
        ("Accepted=True Programmed=True", "", "ready"),
        ("Accepted=True@1", "", "pending"),
        ("Frobnicated=False/FrobnicationFailed", "", "pending"),
        ("Error=False", "", "assumed"),
        ("Failed=True", "", "failed"),
        ("", "status: {phase: Running}", "ready"),
        ("", "status: {phase: Failed}", "pending"),
        ("", "status: {phase: Ready, health: red}", "pending"),
        ("", "status: {clusterState: Provisioning, desiredState: Running}", "pending"),
        ("", "status: {jobStatus: {state: RUNNING}, lastState: Failed}", "ready"),
        ("Ready=True", "status: {backupStatus: Failed}", "ready"),
        ("", "status: {ready: false}", "pending"),
        ("", "status: {error: {message: broken}}", "pending"),
        ("", "spec: {replicas: 2}, status: {replicas: 2, readyReplicas: 1}", "pending"),
        ("", "spec: {replicas: 2}, status: {replicas: 2, readyReplicas: 2}", "ready"),
        ("", "status: {parents: [{conditions: [{type: Accepted, status: 'False'}]}]}", "pending"),
        ("", "status: {ancestors: [{conditions: [{type: Accepted, status: true}]}]}", "ready"),
    ] {
        assert_eq!(verdict(&custom("x.io Widget", conditions, rest)), expected, "{conditions} {rest}");
    }
}

#[test]
fn a_known_kind_is_judged_by_its_row() {
    let parents =
        "status: {parents: [{conditions: [{type: Accepted, status: 'False', observedGeneration: 1}]},
        {conditions: [{type: Accepted, status: 'True', observedGeneration: 2}]}]}";
    for (kind, conditions, rest, expected) in [
        ("gateway.networking.k8s.io Gateway", "Accepted=True", "", "pending"),
        ("gateway.networking.k8s.io Gateway", "Accepted=True Programmed=True", "", "ready"),
        ("gateway.networking.k8s.io HTTPRoute", "", parents, "ready"),
        ("gateway.networking.k8s.io HTTPRoute", "", "status: {parents: []}", "pending"),
        ("gateway.networking.k8s.io ReferenceGrant", "", "", "ready"),
        ("cert-manager.io Certificate", "", "", "pending"),
        ("cert-manager.io Certificate", "Ready=True Issuing=True", "", "pending"),
        ("source.toolkit.fluxcd.io HelmRepository", "", "spec: {type: oci}", "ready"),
        ("source.toolkit.fluxcd.io HelmRepository", "", "", "pending"),
        ("helm.toolkit.fluxcd.io HelmRelease", "Released=True", "", "pending"),
        (
            "argoproj.io Application",
            "",
            "status: {health: {status: Healthy}, sync: {status: OutOfSync}}",
            "pending",
        ),
        (
            "argoproj.io Application",
            "",
            "status: {health: {status: Healthy}, sync: {status: Synced}}",
            "ready",
        ),
        ("argoproj.io Workflow", "", "status: {phase: Running}", "pending"),
        ("argoproj.io Workflow", "", "status: {phase: Error}", "failed"),
        ("argoproj.io Rollout", "Available=True", "status: {phase: Paused}", "pending"),
        ("argoproj.io WorkflowTemplate", "", "", "ready"),
        ("s3.aws.upbound.io Bucket", "Synced=True", "", "pending"),
        ("aws.upbound.io ProviderConfig", "", "", "ready"),
        ("cluster.x-k8s.io MachineDeployment", "", "status: {phase: ScalingUp}", "pending"),
        ("infrastructure.cluster.x-k8s.io AWSMachineTemplate", "", "", "ready"),
        ("serving.knative.dev Service", "RoutesReady=True", "", "pending"),
        ("keda.sh ScaledObject", "Ready=True Active=False Fallback=False", "", "ready"),
        ("external-secrets.io ExternalSecret", "", "", "pending"),
        ("monitoring.coreos.com Prometheus", "Available=Degraded Reconciled=True", "", "pending"),
        ("monitoring.coreos.com ServiceMonitor", "", "", "ready"),
        (
            "operators.coreos.com Subscription",
            "InstallPlanMissing=True",
            "status: {state: AtLatestKnown}",
            "ready",
        ),
        ("operators.coreos.com ClusterServiceVersion", "", "status: {phase: InstallReady}", "pending"),
        (
            "route.openshift.io Route",
            "",
            "status: {ingress: [{conditions: [{type: Admitted, status: 'True'}]}]}",
            "ready",
        ),
        ("kafka.strimzi.io Kafka", "Warning=True Ready=True", "", "ready"),
        ("kafka.strimzi.io KafkaNodePool", "", "status: {nodeIds: [0]}", "assumed"),
        ("kibana.k8s.elastic.co Kibana", "", "status: {count: 1}", "pending"),
        ("flagger.app Canary", "Promoted=True", "status: {phase: Initialized}", "ready"),
        (
            "serving.kserve.io InferenceService",
            "Ready=True",
            "status: {modelStatus: {transitionStatus: InProgress}}",
            "pending",
        ),
        ("postgresql.cnpg.io Cluster", "Ready=True", "status: {phase: Cluster in healthy state}", "ready"),
        ("gloo.solo.io Upstream", "", "status: {statuses: {a: {state: Accepted}, b: {state: 2}}}", "pending"),
        ("gloo.solo.io Upstream", "", "status: {state: 1}", "ready"),
    ] {
        assert_eq!(verdict(&custom(kind, conditions, rest)), expected, "{kind} {conditions} {rest}");
    }
}

#[test]
fn a_condition_is_awaited_from_every_kind_that_can_have_it() {
    let wanted = WaitCondition {
        r#type: Some("Foo".into()),
        status: "True".into(),
        reason: None,
        holds_for_any_kind: false,
    };
    for (kind, conditions, only_accompanies, is_ready) in [
        ("Service", "", false, false),
        ("Service", "Foo=True", false, true),
        ("Service", "", true, true),
        ("Service", "Foo=False", true, false),
        ("Namespace", "", false, false),
        ("ConfigMap", "", false, true),
        ("Pod", "", true, false),
    ] {
        let mut object = custom(&format!("x {kind}"), conditions, "");
        object["apiVersion"] = "v1".into();
        assert_eq!(
            by_condition(&object, &wanted, only_accompanies) == Ready,
            is_ready,
            "{kind} {conditions}"
        );
    }
}
