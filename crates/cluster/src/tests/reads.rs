//! Tests of request paths and of paginated lists.

use base::masking::Secrets;

use super::{config_map, config_maps};
use crate::Selectors;
use crate::fake::{FakeCluster, Fault};

#[tokio::test]
async fn a_name_that_would_lead_to_another_path_is_never_sent() {
    let (fake, secrets) = (FakeCluster::default(), Secrets::new(false));
    let writer = fake.connect(&secrets).await;
    for bad in ["", ".", "..", "a/status"] {
        for (namespace, name) in [("shop", bad), (bad, "a")] {
            let resource = config_maps();
            let read = writer.cluster().get(resource.within(namespace), name).await;
            assert!(read.is_err_and(|error| error.is_bad_request()), "{namespace} {name}");
            let deleted = writer.delete(resource.within(namespace), name, &Default::default()).await;
            assert!(deleted.is_err_and(|error| error.is_bad_request()), "{namespace} {name}");
        }
    }
    assert!(fake.take_requests().is_empty());
}

#[tokio::test]
async fn a_list_starts_again_when_its_token_has_expired() {
    let (fake, secrets) = (FakeCluster::default(), Secrets::new(false));
    let writer = fake.connect(&secrets).await;
    (0..600).for_each(|number| fake.edit("them", config_map(&format!("c{number}"))));
    fake.inject("continue=", 1, Fault::Refuse(410, "Expired"));
    let listed = writer.cluster().list(config_maps().within("shop"), Selectors::NONE).await.unwrap();
    assert_eq!((listed.len(), fake.take_requests().len()), (600, 4));
}
