//! Recorder.

use std::sync::Arc;

use tailkeeper_api::{Recorder, RecorderPod};

use super::{
    Review, names,
    pod::{POD, STATEFUL_SET},
};
use crate::{Fact, FieldPath, RuleId, finding::quote};

const SELECTOR_LABELS: [&str; 3] =
    ["app.kubernetes.io/name", "app.kubernetes.io/instance", "app.kubernetes.io/managed-by"];

pub fn check(review: &mut Review, recorder: &Recorder, old: Option<&Arc<Recorder>>) {
    let spec = &recorder.spec;
    review.stateful_set_name("", names::STATEFUL_SET_LENGTH);
    review.role_name();
    review.replicas("spec.replicas", recorder.replicas());
    review.spec_tags(&recorder.tags(), old.map(|old| old.tags()).as_deref());
    review.tailnet(spec.tailnet.as_deref(), old.map(|old| old.spec.tailnet.as_deref()));
    storage(review, recorder);
    if let Some(set) = &spec.stateful_set {
        review.child_metadata(STATEFUL_SET, &set.labels, &set.annotations, &SELECTOR_LABELS);
    }
    if let Some(settings) = recorder.pod() {
        pod(review, recorder, settings);
    }
    let pod_labels = |recorder: &Recorder| recorder.pod().map(|pod| pod.labels.clone()).unwrap_or_default();
    if old.is_some_and(|old| pod_labels(old) != pod_labels(recorder)) {
        let problem = "changes, but is part of the StatefulSet's selector, which cannot";
        review.report(RuleId::UpdateNotApplied, FieldPath::new(POD).field("labels"), problem);
    }
}

fn storage(review: &mut Review, recorder: &Recorder) {
    let Some(s3) = recorder.s3() else {
        if !recorder.ui_enabled() {
            let problem = "is off and there is no S3 storage, so nobody could get at the recordings";
            review.report(RuleId::RecorderNoAccess, "spec.enableUI", problem);
        }
        if recorder.replicas() > 1 {
            review.report(RuleId::RecorderReplicasNeedS3, "spec", "several replicas need storage that they share");
        }
        return;
    };
    for (field, value) in [("spec.storage.s3.endpoint", &s3.endpoint), ("spec.storage.s3.bucket", &s3.bucket)] {
        if value.as_deref().is_none_or(str::is_empty) {
            review.report(RuleId::RecorderS3Incomplete, field, "is empty, and is passed to the recorder that way");
        }
    }
    // The value goes unquoted, as it may hold a password.
    if s3.endpoint.as_ref().is_some_and(|endpoint| endpoint.contains("://")) {
        review.report(
            RuleId::RecorderS3Scheme,
            "spec.storage.s3.endpoint",
            "has a scheme, and the recorder gets s3:// before it",
        );
    }
    if let Some(name) = recorder.s3_secret_name() {
        review.secret("spec.storage.s3.credentials.secret.name", name);
    }
}

fn pod(review: &mut Review, recorder: &Recorder, pod: &RecorderPod) {
    let field = |name| FieldPath::new(POD).field(name);
    review.child_metadata(POD, &pod.labels, &pod.annotations, &SELECTOR_LABELS);
    review.placement(POD, &pod.placement);
    if let Some(container) = &pod.container {
        review.main_container("container", container);
        for (name, is_ours) in [
            ("TSRECORDER_DST", true),
            ("TSRECORDER_BUCKET", recorder.s3().is_some()),
            ("TSRECORDER_UI", recorder.ui_enabled()),
        ] {
            if is_ours && container.env.iter().any(|variable| variable.name == name) {
                review.report(
                    RuleId::ValueOverridden,
                    field("container.env"),
                    format!("the operator sets {name} itself"),
                );
            }
        }
    }
    if let Some(account) = &pod.service_account {
        review.annotation_map(field("serviceAccount.annotations"), &account.annotations);
    }
    let (account, own_name) = (recorder.service_account_name(), review.resource.name());
    if account != own_name
        && review.reference(&field("serviceAccount.name"), "ServiceAccount", account)
        && let Fact::Present(facts) = review.lookup.service_account(account)
        && !facts.owners.iter().any(|owner| owner.kind == "Recorder" && owner.name == own_name)
    {
        let problem = format!("ServiceAccount {} exists and does not belong to this Recorder", quote(account));
        review.report(RuleId::RecorderAccountConflict, field("serviceAccount.name"), problem);
    }
}
