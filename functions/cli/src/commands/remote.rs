//! `--remote`: a backfill or an audit, run by the deployment's state machine.

use std::time::Duration;

use aws_sdk_sfn::Client;
use aws_sdk_sfn::operation::describe_execution::DescribeExecutionOutput;
use aws_sdk_sfn::types::ExecutionStatus;
use serde::{Deserialize, Serialize};
use tidemark_core::config::Config;
use tidemark_core::engine::App;
use tidemark_core::model::time::TimeExt;
use tidemark_core::model::{Error, Setback, StorageError, chain, counted};
use tidemark_core::operate::Span;

use crate::output::{self, Report};

const VARIABLE: &str = "TIDEMARK_STATE_MACHINE";
const RESULTS_COUNT_FOR: Duration = Duration::from_hours(7 * 24);
const LONGEST_REST: Duration = Duration::from_secs(30);

/// A command, as far as that says which work it is.
pub(super) struct Request<'a> {
    pub job: &'a str,
    /// `--from` and `--to`, in a form that is the same at any time.
    pub words: String,
    /// Whether work that has ended is gone on with, and not started anew.
    pub is_repeatable: bool,
    pub whole: Span,
    pub spans: u32,
}

/// The state machine's input.
#[derive(Serialize, Deserialize)]
struct Input {
    job: String,
    source: String,
    spans: Vec<Span>,
}

pub(super) struct Execution {
    client: Client,
    arn: String,
    pub spans: Vec<Span>,
}

fn unreachable(error: impl std::error::Error + 'static) -> Error {
    let cause = chain(&error);
    let advice = "check the variable, and that you have the module's `operator_policy`";
    StorageError::new(Setback::Lasting, format!("the state machine in {VARIABLE} failed a call: {cause}; {advice}"))
        .into()
}

/// The state machine lists one for each span. That of a function which has failed is Lambda's JSON.
fn first_cause(cause: &str) -> String {
    let listed = serde_json::from_str::<Vec<String>>(cause).unwrap_or_default();
    let first = listed.iter().map(String::as_str).find(|why| !why.is_empty()).unwrap_or(cause);
    let of_lambda = serde_json::from_str::<serde_json::Value>(first).unwrap_or_default();
    of_lambda["errorMessage"].as_str().unwrap_or(first).to_owned()
}

impl Request<'_> {
    /// The start of the names of its executions.
    fn name(&self) -> String {
        let Span { source, feed, scan, repair, .. } = &self.whole;
        let text = format!("{} {feed:?} {scan} {repair}", self.words);
        format!("{}-{source}-{:08x}-", self.job, xxhash_rust::xxh3::xxh3_64(text.as_bytes()) as u32)
    }

    async fn latest(&self, client: &Client, machine: &str) -> Result<Option<DescribeExecutionOutput>, Error> {
        let listing = client.list_executions().state_machine_arn(machine).into_paginator().items().send();
        let (all, name) = (listing.try_collect().await.map_err(unreachable)?, self.name());
        let Some(latest) = all.iter().filter(|it| it.name().starts_with(&name)).max_by_key(|it| it.name()) else {
            return Ok(None);
        };
        client.describe_execution().execution_arn(latest.execution_arn()).send().await.map(Some).map_err(unreachable)
    }

    /// Joins the execution of the same command, or starts one with the spans that it left unfinished, or new ones.
    pub(super) async fn start(self, app: &App, config: &Config) -> Result<Execution, Error> {
        let advice = "export the Terraform module's output `cli_environment`";
        let machine =
            std::env::var(VARIABLE).map_err(|_| Error::Usage(format!("--remote needs {VARIABLE}; {advice}")))?;
        let client = Client::new(&app.aws_config_for(&machine).await);
        let mut earlier = self.latest(&client, &machine).await?;
        earlier.take_if(|it| *it.status() == ExecutionStatus::Succeeded && !self.is_repeatable);
        let input = earlier.as_ref().and_then(|it| serde_json::from_str::<Input>(it.input()?).ok());
        let (verb, spans) = match (earlier, input) {
            (Some(earlier), Some(Input { spans, .. })) if *earlier.status() == ExecutionStatus::Running => {
                Report::Stderr.line(format_args!("Joining {}, which is running.", earlier.name().unwrap_or_default()));
                return Ok(Execution { client, arn: earlier.execution_arn, spans });
            }
            // An audit has no checkpoints, so it takes today's range and keeps only the results so far.
            (_, Some(Input { spans, .. })) if self.whole.since.is_some() => {
                let is_recent = |since: &_| app.runtime().now().elapsed_since(*since) < RESULTS_COUNT_FOR;
                let since = spans.first().and_then(|span| span.since).filter(is_recent).or(self.whole.since);
                ("Resuming", app.cut_into_spans(config, Span { since, ..self.whole.clone() }, self.spans).await?)
            }
            (_, Some(Input { spans, .. })) => ("Resuming", spans),
            (_, None) => ("Starting", app.cut_into_spans(config, self.whole.clone(), self.spans).await?),
        };
        let name = format!("{}{}", self.name(), app.runtime().now().strftime("%Y%m%dT%H%M%S%3f"));
        let input = Input { job: self.job.to_owned(), source: self.whole.source, spans };
        let start = client.start_execution().state_machine_arn(machine).name(&name);
        let arn = start.input(serde_json::json!(input).to_string()).send().await.map_err(unreachable)?.execution_arn;
        let from = input.spans.first().map(|span| format!(", from {}", span.from)).unwrap_or_default();
        let spans = counted(input.spans.len() as u64, "span");
        Report::Stderr.line(format_args!("{verb} {name}{from}, in {spans}."));
        Ok(Execution { client, arn, spans: input.spans })
    }
}

impl Execution {
    /// Prints `progress` whenever it has changed. False unless the execution has succeeded.
    pub(super) async fn follow(
        &self,
        app: &App,
        progress: impl AsyncFn() -> Result<String, Error>,
    ) -> Result<bool, Error> {
        let (mut rest, mut shown) = (Duration::from_secs(1), String::new());
        while !app.is_stopping() {
            let seen = self.client.describe_execution().execution_arn(&self.arn).send().await.map_err(unreachable)?;
            let line = progress().await?;
            if line != shown {
                Report::Stderr.line(&line);
            }
            match seen.status() {
                ExecutionStatus::Running => app.rest_until(app.runtime().now().plus(rest)).await,
                ExecutionStatus::Succeeded => return Ok(true),
                status => {
                    let cause = first_cause(seen.cause().unwrap_or(status.as_str()));
                    output::error(format_args!("the work has stopped: {cause}. The same command goes on from here"));
                    return Ok(false);
                }
            }
            (rest, shown) = ((rest * 3 / 2).min(LONGEST_REST), line);
        }
        Report::Stderr.line("The work goes on in AWS. The same command shows how far it has come.");
        Ok(false)
    }
}
