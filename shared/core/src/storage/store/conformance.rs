//! One suite for every store. DynamoDB is moto, which `tests/run` starts.

use std::sync::Arc;
use std::time::Duration;

use aws_sdk_dynamodb::types::{
    AttributeDefinition, AttributeValue, BillingMode, KeySchemaElement, KeyType, ScalarAttributeType,
};
use serde_json::json;

use super::*;
use crate::model::time::TimeExt;
use crate::net::Runtime;
use crate::net::aws::Aws;

fn claim(owner: &str, at_second: i64) -> Claim {
    let now = Timestamp::from_second(1_800_000_000 + at_second).unwrap();
    Claim { owner: owner.to_owned(), now, until: now.plus(Duration::from_secs(60)) }
}

async fn take(store: &dyn Store, key: &str, claim: &Claim) -> Item {
    match store.acquire(key, claim).await.unwrap() {
        Acquired::Taken(item) => item,
        other => panic!("{key}: {other:?}"),
    }
}

fn with(item: &Item, changes: Value) -> Item {
    let mut item = item.clone();
    item.extend(changes.as_object().unwrap().clone());
    item
}

fn lease_fence(item: &Item) -> Fence {
    unchanged(item, &["lease_owner", "cursor"])
}

async fn put(store: &dyn Store, item: Value) {
    let item = item.as_object().unwrap();
    assert_eq!(store.write(item["pk"].as_str().unwrap(), item.clone(), &vec![]).await.unwrap(), Written::Done);
}

async fn a_lease_excludes_others_until_it_ends(store: &dyn Store) {
    let first = take(store, "lease:/a", &claim("one", 0)).await;
    assert_eq!(first["consecutive_failures"], 1);
    assert_eq!(store.acquire("lease:/a", &claim("two", 59)).await.unwrap(), Acquired::Busy);
    assert_eq!(take(store, "lease:/a", &claim("one", 0)).await, first, "a repeated claim counts once");

    let second = take(store, "lease:/a", &claim("two", 61)).await;
    assert_eq!((&second["consecutive_failures"], &second["first_attempt"]), (&json!(2), &first["first_attempt"]));
    let late = with(&first, json!({"cursor": "late", "write_id": "w"}));
    assert_eq!(store.write("lease:/a", late, &lease_fence(&first)).await.unwrap(), Written::Fenced(second));
}

async fn an_edited_cursor_fences_the_holder(store: &dyn Store) {
    for (index, before) in [json!("text"), json!(7), json!([1]), json!({"a": 1}), json!(null)].iter().enumerate() {
        let key = format!("edit{index}");
        put(store, json!({"pk": key, "cursor": before})).await;
        let held = take(store, &key, &claim(&key, 0)).await;
        let same = with(&held, json!({"write_id": "w0"}));
        assert_eq!(store.write(&key, same, &lease_fence(&held)).await.unwrap(), Written::Done, "{before}");

        let edited = with(&held, json!({"cursor": "repaired"}));
        put(store, edited.clone().into()).await;
        let commit = with(&held, json!({"cursor": "next", "write_id": "w1"}));
        assert_eq!(store.write(&key, commit, &lease_fence(&held)).await.unwrap(), Written::Fenced(edited));
    }
}

async fn a_repeated_write_is_no_conflict(store: &dyn Store) {
    let held = take(store, "repeat", &claim("repeat", 0)).await;
    let commit = with(&held, json!({"cursor": "next", "write_id": "w1"}));
    for _ in 0..2 {
        assert_eq!(store.write("repeat", commit.clone(), &lease_fence(&held)).await.unwrap(), Written::Done);
    }
    assert_eq!(store.read(&["repeat".into(), "absent".into()]).await.unwrap(), [commit]);
}

async fn a_newer_format_is_left_untouched(store: &dyn Store) {
    let item = json!({"pk": "newer", "version": 2, "cursor": "x"});
    put(store, item.clone()).await;
    assert_eq!(store.acquire("newer", &claim("one", 0)).await.unwrap(), Acquired::TooNew(json!(2)));
    assert_eq!(json!(store.read(&["newer".into()]).await.unwrap()), json!([item]));
}

async fn junk_in_the_lease_or_the_count_stops_nothing(store: &dyn Store) {
    put(store, json!({"pk": "junk", "lease_until": "tomorrow", "consecutive_failures": "some"})).await;
    assert_eq!(take(store, "junk", &claim("junk", 0)).await["consecutive_failures"], 1);
}

async fn one_of_eight_rivals_wins(store: Arc<dyn Store>) {
    for round in 0..10 {
        let rivals = (0..8).map(|rival| {
            let (store, claim) = (store.clone(), claim(&format!("{round}-{rival}"), round * 100));
            tokio::spawn(async move {
                keep_trying_a_while(&Runtime::system(), || store.acquire("race", &claim)).await.unwrap()
            })
        });
        let results = futures::future::try_join_all(rivals).await.unwrap();
        assert_eq!(results.iter().filter(|result| **result != Acquired::Busy).count(), 1);
    }
}

async fn more_keys_than_one_batch_are_read(store: &dyn Store) {
    let keys: Vec<String> = (0..120).map(|index| format!("many{index}")).collect();
    for key in keys.iter().step_by(10) {
        put(store, json!({"pk": key})).await;
    }
    assert_eq!(store.read(&keys).await.unwrap().len(), 12);
}

async fn a_deleted_item_leaves_the_scan_and_fences_its_holder(store: &dyn Store) {
    let held = take(store, "gone:/a.b", &claim("gone", 0)).await;
    assert_eq!(store.scan().await.unwrap(), [("gone:/a.b".to_owned(), held.clone())].into());
    store.delete("gone:/a.b").await.unwrap();
    let late = with(&held, json!({"write_id": "w"}));
    assert_eq!(store.write("gone:/a.b", late, &lease_fence(&held)).await.unwrap(), Written::Fenced(Item::new()));
    assert!(store.scan().await.unwrap().is_empty());
}

async fn conforms(store: Arc<dyn Store>) {
    a_deleted_item_leaves_the_scan_and_fences_its_holder(&*store).await;
    a_lease_excludes_others_until_it_ends(&*store).await;
    an_edited_cursor_fences_the_holder(&*store).await;
    a_repeated_write_is_no_conflict(&*store).await;
    a_newer_format_is_left_untouched(&*store).await;
    junk_in_the_lease_or_the_count_stops_nothing(&*store).await;
    more_keys_than_one_batch_are_read(&*store).await;
    one_of_eight_rivals_wins(store).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn memory() {
    conforms(Arc::new(MemoryStore::default())).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn folder() {
    let folder = tempfile::tempdir().unwrap();
    conforms(Arc::new(FolderStore::new(folder.path().into()))).await;

    let dying = FolderStore::new(folder.path().into());
    take(&dying, "killed", &claim("one", 0)).await;
    drop(dying);
    let next = take(&FolderStore::new(folder.path().into()), "killed", &claim("two", 1)).await;
    assert_eq!(next["consecutive_failures"], 2, "a dead holder frees its lease, and its attempt still counts");
}

#[tokio::test(flavor = "multi_thread")]
async fn dynamodb() {
    let endpoint = std::env::var("AWS_ENDPOINT_URL").unwrap_or_default();
    assert!(endpoint.starts_with("http://127.0.0.1:"), "run the tests with tests/run");
    let runtime = Runtime::system();
    let table = runtime.unique_id();
    let client = Aws::new(runtime).dynamodb().await.clone();
    let key = KeySchemaElement::builder().attribute_name("pk").key_type(KeyType::Hash);
    let key_type = AttributeDefinition::builder().attribute_name("pk").attribute_type(ScalarAttributeType::S);
    let create = client.create_table().table_name(&table).billing_mode(BillingMode::PayPerRequest);
    create.key_schema(key.build().unwrap()).attribute_definitions(key_type.build().unwrap()).send().await.unwrap();
    let store = Arc::new(DynamoStore::new(client.clone(), table.clone()));
    conforms(store.clone()).await;

    let set = client.put_item().table_name(&table).item("pk", AttributeValue::S("set".into()));
    set.item("cursor", AttributeValue::Ss(vec!["a".into()])).send().await.unwrap();
    let held = take(&*store, "set", &claim("one", 0)).await;
    let kept = with(&held, json!({"write_id": "kept"}));
    assert_eq!(store.write("set", kept, &lease_fence(&held)).await.unwrap(), Written::Done);
    let held = take(&*store, "set", &claim("two", 100)).await;
    let mended = with(&held, json!({"cursor": "next", "write_id": "w"}));
    assert_eq!(store.write("set", mended, &lease_fence(&held)).await.unwrap(), Written::Done);
}
