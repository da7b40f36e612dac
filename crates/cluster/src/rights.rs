//! Asks the server what the user may do.

use serde_json::json;

use crate::{ApiError, Cluster, Collection, ResourceType, Validation, Verb, WriteRequest};

impl Cluster<'_> {
    /// Whether a SelfSubjectAccessReview denies the verb. Any other outcome, even an error, counts as allowed.
    pub async fn denies(&self, verb: &str, group: &str, plural: &str, namespace: &str, name: &str) -> bool {
        let reviews = ResourceType::known(
            "authorization.k8s.io/v1",
            "SelfSubjectAccessReview",
            "selfsubjectaccessreviews",
            false,
        );
        let attributes =
            json!({"verb": verb, "group": group, "resource": plural, "namespace": namespace, "name": name});
        let body = &json!({"apiVersion": reviews.api_version, "kind": reviews.kind, "spec": {"resourceAttributes": attributes}});
        let (collection, validation) = (reviews.within(""), Validation::Ignore);
        let request =
            WriteRequest { collection, name: "", verb: Verb::Create, body, manager: "", validation };
        self.dry_run(request).await.is_ok_and(|review| review.live.object["status"]["allowed"] == false)
    }

    /// This goes before a read that the task can do without: of one object, or of a list if `name` is empty.
    ///
    /// An operator's proxy takes six seconds to pass on a forbidden read, since it first tries to cache the kind. So
    /// there, the server is asked beforehand.
    pub(crate) async fn check_read(&self, collection: Collection<'_>, name: &str) -> Result<(), ApiError> {
        let Collection { resource, namespace } = collection;
        let verb = if name.is_empty() { "list" } else { "get" };
        let namespace = if resource.is_namespaced { namespace } else { "" };
        if self.is_inside_operator()
            && self.denies(verb, resource.group(), &resource.plural, namespace, name).await
        {
            return Err(ApiError::from_code(
                403,
                &format!("the user cannot {verb} resource \"{}\"", resource.plural),
            ));
        }
        Ok(())
    }
}
