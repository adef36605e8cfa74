//! Checkpoints as items of one DynamoDB table.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use async_trait::async_trait;
use aws_config::timeout::TimeoutConfig;
use aws_sdk_dynamodb::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_dynamodb::operation::put_item::PutItemError;
use aws_sdk_dynamodb::operation::update_item::UpdateItemError;
use aws_sdk_dynamodb::types::{AttributeValue, KeysAndAttributes, ReturnValue, ReturnValuesOnConditionCheckFailure};
use serde_json::{Value, json};

use super::{Acquired, Claim, Fence, Item, Store, Written, fenced, keep_trying_a_while, refusal};
use crate::model::{Setback, StorageError, chain};
use crate::net::aws::Service;
use crate::storage::checkpoint::FORMAT_VERSION;

type Attributes = HashMap<String, AttributeValue>;

/// Stands for a value that JSON cannot hold, by the name of its DynamoDB type.
const FOREIGN_TYPE: &str = "DynamoDB type";
const KEYS_PER_BATCH: usize = 100;
/// A page is up to 1 MB, and no lease waits for it, so it gets longer than the client gives one item.
const SCAN_TRY: Duration = Duration::from_secs(20);

const THROTTLES: [&str; 3] = ["ProvisionedThroughputExceededException", "ThrottlingException", "RequestLimitExceeded"];

const CLAIM: &str = "SET lease_owner = :owner, lease_until = :until, #version = :version, \
    first_attempt = if_not_exists(first_attempt, :started)";
const CLAIMABLE: &str = "(attribute_not_exists(#version) OR #version <= :version) \
    AND (NOT attribute_type(lease_until, :number) OR lease_until < :now)";

/// The ends of those two expressions that count the attempt.
struct Count {
    update: &'static str,
    condition: &'static str,
}

const COUNT_ON: Count = Count {
    update: " ADD consecutive_failures :one",
    condition: " AND (attribute_not_exists(consecutive_failures) OR attribute_type(consecutive_failures, :number))",
};
const COUNT_AFRESH: Count = Count { update: ", consecutive_failures = :one", condition: "" };

pub(crate) struct DynamoStore {
    client: Service<aws_sdk_dynamodb::Client>,
    table: String,
}

impl DynamoStore {
    pub(crate) fn new(client: Service<aws_sdk_dynamodb::Client>, table: String) -> Self {
        Self { client, table }
    }

    /// The item with the lease in it, or as it stands if a condition failed.
    async fn claim(
        &self,
        key: &str,
        claim: &Claim,
        count: Count,
    ) -> Result<Result<Item, Item>, Box<SdkError<UpdateItemError>>> {
        let Count { update: count, condition: countable } = count;
        let values = [
            (":owner", json!(claim.owner)),
            (":until", json!(claim.until.as_millisecond())),
            (":now", json!(claim.now.as_millisecond())),
            (":started", json!(claim.now)),
            (":version", json!(FORMAT_VERSION)),
            (":number", json!("N")),
            (":one", json!(1)),
        ];
        let update = self
            .client
            .update_item()
            .table_name(&self.table)
            .key("pk", AttributeValue::S(key.to_owned()))
            .update_expression(format!("{CLAIM}{count}"))
            .condition_expression(format!("{CLAIMABLE}{countable}"))
            .expression_attribute_names("#version", "version")
            .set_expression_attribute_values(Some(
                values.map(|(name, value)| (name.into(), to_attribute(value))).into(),
            ))
            .return_values(ReturnValue::AllNew)
            .return_values_on_condition_check_failure(ReturnValuesOnConditionCheckFailure::AllOld);
        match Box::pin(update.send()).await {
            Ok(reply) => Ok(Ok(to_item(reply.attributes.unwrap_or_default()))),
            Err(error) => match error.as_service_error() {
                Some(UpdateItemError::ConditionalCheckFailedException(failed)) => {
                    Ok(Err(to_item(failed.item.clone().unwrap_or_default())))
                }
                _ => Err(error.into()),
            },
        }
    }

    /// Some of these items, and the keys that are still to be asked for.
    async fn read_some(&self, keys: &[Attributes]) -> Result<(Vec<Item>, Vec<Attributes>), StorageError> {
        let batch = KeysAndAttributes::builder().set_keys(Some(keys.to_vec())).consistent_read(true).build();
        let batch = batch.map_err(|error| self.trouble(Setback::Lasting, &error.to_string()))?;
        let get = self.client.batch_get_item().request_items(&self.table, batch);
        let reply = Box::pin(get.send()).await.map_err(|error| self.unusable(&error))?;
        let left: Vec<Attributes> =
            reply.unprocessed_keys.into_iter().flat_map(HashMap::into_values).flat_map(|left| left.keys).collect();
        if left.len() >= keys.len() {
            return Err(self.trouble(Setback::Throttled, "it left every key of a read unprocessed"));
        }
        Ok((reply.responses.into_iter().flat_map(HashMap::into_values).flatten().map(to_item).collect(), left))
    }

    /// One page, and where the next starts.
    async fn scan_page(&self, start: Option<Attributes>) -> Result<(Vec<Item>, Option<Attributes>), StorageError> {
        let scan = self.client.scan().table_name(&self.table).consistent_read(true).set_exclusive_start_key(start);
        let timeouts = TimeoutConfig::builder().operation_attempt_timeout(SCAN_TRY).build();
        let patient = aws_sdk_dynamodb::config::Builder::new().timeout_config(timeouts);
        let page = Box::pin(scan.customize().config_override(patient).send()).await;
        let page = page.map_err(|error| self.unusable(&error))?;
        let items = page.items.ok_or_else(|| self.foreign())?;
        Ok((items.into_iter().map(to_item).collect(), page.last_evaluated_key.filter(|key| !key.is_empty())))
    }

    fn unusable<E: ProvideErrorMetadata + std::error::Error + 'static>(&self, error: &SdkError<E>) -> StorageError {
        let setback = match error {
            SdkError::DispatchFailure(failure) if failure.is_io() => Setback::Unreachable,
            SdkError::DispatchFailure(failure) if failure.is_timeout() => Setback::Outage,
            SdkError::TimeoutError(_) | SdkError::ResponseError(_) => Setback::Outage,
            _ if error.code().is_some_and(|code| THROTTLES.contains(&code)) => Setback::Throttled,
            _ if error.raw_response().is_some_and(|reply| reply.status().is_server_error()) => Setback::Outage,
            _ if error.message().is_some_and(|text| text.contains("maximum allowed size")) => Setback::TooLarge,
            _ => Setback::Lasting,
        };
        self.trouble(setback, &chain(error))
    }

    fn foreign(&self) -> StorageError {
        self.trouble(Setback::Lasting, "the answer is not DynamoDB's, and may be a proxy's")
    }

    fn trouble(&self, setback: Setback, cause: &str) -> StorageError {
        let remedy = match setback {
            Setback::Throttled => "raise the table's capacity, or make it on-demand",
            Setback::TooLarge => {
                "a checkpoint holds its cursor twice in 400 KB; shorten that, or keep `state` in a folder"
            }
            _ => &format!(
                "check {}, the region, the permissions, and that the table's only key is the string `pk`",
                crate::storage::setting("state")
            ),
        };
        StorageError::new(setback, format!("cannot use the DynamoDB table `{}`: {cause}; {remedy}", self.table))
    }
}

#[async_trait]
impl Store for DynamoStore {
    async fn acquire(&self, key: &str, claim: &Claim) -> Result<Acquired, StorageError> {
        let mut claimed = self.claim(key, claim, COUNT_ON).await;
        let count_is_junk = match &claimed {
            Ok(Ok(_)) => false,
            Ok(Err(item)) => item.get("consecutive_failures").is_some_and(|count| !count.is_number()),
            // Which of the condition and the addition fails first is not documented.
            Err(error) => error.code() == Some("ValidationException"),
        };
        if count_is_junk {
            claimed = self.claim(key, claim, COUNT_AFRESH).await;
        }
        match claimed.map_err(|error| self.unusable(&*error))? {
            // Taken as it is, it would be a new feed.
            Ok(item) if item.get("lease_owner").and_then(Value::as_str) != Some(&claim.owner) => Err(self.foreign()),
            Ok(item) => Ok(Acquired::Taken(item)),
            Err(item) => Ok(refusal(item, claim)),
        }
    }

    async fn write(&self, _key: &str, item: Item, fence: &Fence) -> Result<Written, StorageError> {
        let mut put = self
            .client
            .put_item()
            .table_name(&self.table)
            .set_item(Some(to_attributes(item.clone())))
            .return_values_on_condition_check_failure(ReturnValuesOnConditionCheckFailure::AllOld);
        let mut conditions = Vec::new();
        for (name, expected) in fence {
            put = put.expression_attribute_names(format!("#{name}"), *name);
            let Some(expected) = expected else {
                conditions.push(format!("attribute_not_exists(#{name})"));
                continue;
            };
            let (condition, operand) = match type_if_inexact(expected) {
                Some(kind) => (format!("attribute_type(#{name}, :{name})"), kind),
                None => (format!("#{name} = :{name}"), expected.clone()),
            };
            conditions.push(condition);
            put = put.expression_attribute_values(format!(":{name}"), to_attribute(operand));
        }
        put = put.set_condition_expression((!conditions.is_empty()).then(|| conditions.join(" AND ")));
        let Err(error) = Box::pin(put.send()).await else { return Ok(Written::Done) };
        if let Some(PutItemError::ConditionalCheckFailedException(failed)) = error.as_service_error() {
            return Ok(fenced(to_item(failed.item.clone().unwrap_or_default()), &item));
        }
        let mut error = self.unusable(&error);
        if error.setback == Setback::Unreachable {
            // A write follows a call that was answered, so the address is right.
            error.setback = Setback::Outage;
        }
        Err(error)
    }

    async fn read(&self, keys: &[String]) -> Result<Vec<Item>, StorageError> {
        let mut wanted: Vec<Attributes> =
            keys.iter().map(|key| [("pk".to_owned(), AttributeValue::S(key.clone()))].into()).collect();
        let mut items = Vec::new();
        while !wanted.is_empty() {
            let batch = wanted.split_off(wanted.len().saturating_sub(KEYS_PER_BATCH));
            let (found, left) = keep_trying_a_while(&self.client.runtime, || self.read_some(&batch)).await?;
            items.extend(found);
            wanted.extend(left);
        }
        Ok(items)
    }

    async fn scan(&self) -> Result<BTreeMap<String, Item>, StorageError> {
        let (mut items, mut start) = (BTreeMap::new(), None::<Attributes>);
        loop {
            let (page, next) = keep_trying_a_while(&self.client.runtime, || self.scan_page(start.clone())).await?;
            for item in page {
                items.extend(item.get("pk").and_then(Value::as_str).map(str::to_owned).map(|key| (key, item)));
            }
            if next.is_none() {
                return Ok(items);
            }
            start = next;
        }
    }

    async fn delete(&self, key: &str) -> Result<(), StorageError> {
        let delete = self.client.delete_item().table_name(&self.table).key("pk", AttributeValue::S(key.to_owned()));
        Box::pin(delete.send()).await.map(drop).map_err(|error| self.unusable(&error))
    }
}

/// The DynamoDB type of a value that may not have survived the trip through JSON. Such a value
/// is never one that we wrote, so a fence on its type still sees a repair.
fn type_if_inexact(value: &Value) -> Option<Value> {
    match value {
        Value::Object(map) => Some(map.get(FOREIGN_TYPE).cloned().unwrap_or_else(|| "M".into())),
        Value::Array(_) => Some("L".into()),
        _ => None,
    }
}

fn to_attributes(item: Item) -> Attributes {
    item.into_iter().map(|(name, value)| (name, to_attribute(value))).collect()
}

fn to_attribute(value: Value) -> AttributeValue {
    match value {
        Value::Null => AttributeValue::Null(true),
        Value::Bool(flag) => AttributeValue::Bool(flag),
        Value::Number(number) => AttributeValue::N(number.to_string()),
        Value::String(text) => AttributeValue::S(text),
        Value::Array(list) => AttributeValue::L(list.into_iter().map(to_attribute).collect()),
        Value::Object(map) => AttributeValue::M(to_attributes(map)),
    }
}

fn to_item(attributes: Attributes) -> Item {
    let mut item: Item = attributes.into_iter().map(|(name, value)| (name, to_value(value))).collect();
    item.sort_keys();
    item
}

fn to_value(attribute: AttributeValue) -> Value {
    let foreign = |kind: &str| json!({FOREIGN_TYPE: kind});
    match attribute {
        AttributeValue::Null(_) => Value::Null,
        AttributeValue::Bool(flag) => flag.into(),
        AttributeValue::N(digits) => match digits.parse::<serde_json::Number>() {
            Ok(number) if number.to_string() == digits => number.into(),
            _ => foreign("N"),
        },
        AttributeValue::S(text) => text.into(),
        AttributeValue::L(list) => list.into_iter().map(to_value).collect(),
        // Our own stand-in for a foreign value, written back by a run that failed.
        AttributeValue::M(map) if map.contains_key(FOREIGN_TYPE) => foreign("M"),
        AttributeValue::M(map) => to_item(map).into(),
        AttributeValue::Ss(_) => foreign("SS"),
        AttributeValue::Ns(_) => foreign("NS"),
        AttributeValue::Bs(_) => foreign("BS"),
        _ => foreign("B"),
    }
}
