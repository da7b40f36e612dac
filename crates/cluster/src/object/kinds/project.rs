//! OpenShift's Project: a Namespace that most users cannot create, but only request.

use serde_json::{Value, json};

use crate::object::{Object, remove, set};

const GROUP: &str = "project.openshift.io";
/// The fields of a ProjectRequest, and the annotations that they become on the Project.
const FIELDS: [(&str, &str); 2] =
    [("displayName", "openshift.io/display-name"), ("description", "openshift.io/description")];

pub fn is_project(object: &Value) -> bool {
    object.is(GROUP, "Project")
}

pub fn is_request(object: &Value) -> bool {
    object.is(GROUP, "ProjectRequest")
}

pub fn request_for(project: &Value) -> Value {
    let mut request = json!({"apiVersion": project.api_version(), "kind": "ProjectRequest", "metadata": project["metadata"]});
    for (field, annotation) in FIELDS {
        project.annotation(annotation).inspect(|text| set(&mut request, &[field], *text));
    }
    request
}

pub fn requested_by(request: &Value) -> Value {
    let mut project = request.clone();
    set(&mut project, &["kind"], "Project");
    fold_request_fields(&mut project);
    project
}

/// Moves `displayName` and `description` into annotations. A Project manifest may have these ProjectRequest fields if
/// it was written to be sent as a request.
pub fn fold_request_fields(project: &mut Value) {
    for (field, annotation) in FIELDS {
        if let Some(text) = is_project(project).then(|| remove(project, "", field)).flatten() {
            set(project, &["metadata", "annotations", annotation], text);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn a_request_has_the_names_that_a_project_keeps_in_annotations() {
        let mut project =
            yaml("{apiVersion: project.openshift.io/v1, kind: Project, metadata: {name: a}, displayName: A}");
        fold_request_fields(&mut project);
        let request = request_for(&project);
        assert!(
            is_request(&request) && request["displayName"] == "A" && project.get("displayName").is_none()
        );
        assert_eq!(requested_by(&request), project);
    }
}
