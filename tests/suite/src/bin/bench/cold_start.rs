//! A function from its process's start to the end of a poll with nothing new, beside one that only makes the calls.

use std::process::Stdio;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tidemark_standins::{Loki, Reply, Request, RequestExt, Salesforce, Service, serve, system_clock};
use tidemark_tests::aws::Aws;
use tidemark_tests::process::command;
use wait4::Wait4;

use crate::meter::Cost;
use crate::results::median_seconds;
use crate::{Result, ship};

/// Each takes some milliseconds, so it needs more of them than the other cases.
const ROUNDS: usize = 41;
const PATIENCE: Duration = Duration::from_secs(60);
const CONFIG_KEY: &str = "tidemark.yaml";
const FUNCTION: &str = "tidemark-eventlogfile";
const BARE_FUNCTION: &str = "bare-function";
const TYPES: usize = 70;

pub(crate) fn print() -> Result<()> {
    let (aws, salesforce, loki) = (Aws::connect(), Salesforce::new(system_clock()), Loki::new(system_clock()).serve());
    let (table, bucket, org) = (aws.create_table(), aws.create_bucket(), salesforce.serve());
    let types: Vec<&'static str> = (0..TYPES).map(|number| &*format!("Type{number}").leak()).collect();
    salesforce.configure(|settings| settings.event_types.extend(&types));
    let source = |types: &[&str]| json!({"type": "eventlogfile", "event_types": types});
    let config = json!({
        "state": format!("dynamodb://{}", table.name()),
        "quarantine": format!("s3://{}/quarantine", bucket.name()),
        "loki": {"url": loki.url()},
        "orgs": ship::orgs(&salesforce, &org.url()),
        "sources": {
            "one": source(&["Login"]),
            "many": source(&types),
        },
    });
    bucket.put(CONFIG_KEY, config.to_string());
    let (origin, poll) = (format!("s3://{}/{CONFIG_KEY}", bucket.name()), json!({"source": "one"}));

    let recorder = Arc::new(Recorder { aws: aws.clone(), calls: Mutex::default() });
    let proxy = serve(recorder.clone());
    let calls_of = |function, event: &Value| -> Result<_> {
        salesforce.traffic().clear_requests();
        invoke(function, event, &origin, &proxy.url())?;
        Ok((std::mem::take(&mut *recorder.calls.lock()), salesforce.traffic().requests()))
    };
    // The first poll makes the checkpoint.
    calls_of(FUNCTION, &poll)?;
    let (to_aws, to_salesforce) = calls_of(FUNCTION, &poll)?;
    let [login, query] = &to_salesforce[..] else { return Err("a poll made more than a login and a query".into()) };
    let same_calls = json!({
        "bucket": bucket.name(),
        "config_key": CONFIG_KEY,
        "table": table.name(),
        "login_url": format!("{}{}", org.url(), login.path),
        "login_form": String::from_utf8_lossy(&login.body.clone().unwrap_or_default()),
        "query_url": url::Url::parse_with_params(&format!("{}{}", org.url(), query.path), &query.query)?.as_str(),
        "writes": to_aws.iter().filter(|call| call.ends_with("PutItem")).count(),
    });
    if calls_of(BARE_FUNCTION, &same_calls)?.0 != to_aws {
        return Err(format!("the bare function does not make the calls of a poll, which are {to_aws:?}").into());
    }

    let measure = |function, event| invoke(function, event, &origin, &aws.endpoint());
    let round = |_| Ok((measure(FUNCTION, &poll)?, measure(BARE_FUNCTION, &same_calls)?));
    let (tidemark, bare): (Vec<Cost>, Vec<Cost>) = (0..ROUNDS).map(round).collect::<Result<_>>()?;
    let compared = |time: fn(&Cost) -> Duration| {
        let [ours, bare] = [&tidemark, &bare].map(|rounds| median_seconds(rounds, time) * 1000.0);
        format!("{ours:.1} ms against {bare:.1} ms ({:.2}×)", ours / bare)
    };
    let (wall, cpu) = (compared(|cost| cost.wall), compared(|cost| cost.cpu));
    println!("\nA cold start with nothing new takes {wall} for the bare function; its CPU, {cpu}.");

    let poll = json!({"source": "many"});
    measure(FUNCTION, &poll)?;
    salesforce.reset_usage();
    measure(FUNCTION, &poll)?;
    println!("\nSalesforce API calls for {TYPES} event types with nothing new: {}.", salesforce.usage().api_calls);
    Ok(())
}

/// Starts a function, gives it one event, and ends it once it has replied.
fn invoke(function: &str, event: &Value, config: &str, aws: &str) -> Result<Cost> {
    let (replied, reply) = mpsc::channel();
    let lambda = serve(Arc::new(RuntimeApi { event: Mutex::new(Some(event.clone())), replied }));
    let mut command = command(function);
    command.stderr(Stdio::null()).env("AWS_LAMBDA_RUNTIME_API", lambda.address().to_string()).envs([
        ("AWS_LAMBDA_FUNCTION_NAME", function),
        ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "256"),
        ("AWS_LAMBDA_FUNCTION_VERSION", "$LATEST"),
        ("AWS_ENDPOINT_URL", aws),
        ("TIDEMARK_CONFIG", config),
    ]);
    let started = Instant::now();
    let mut child = command.spawn()?;
    let reply = reply.recv_timeout(PATIENCE);
    let wall = started.elapsed();
    child.kill()?;
    let usage = child.wait4()?.rusage;
    let reply = reply?;
    let body: Value = serde_json::from_slice(reply.body())?;
    let mut feeds = body["feeds"].as_array().into_iter().flatten();
    if !reply.path().ends_with("/response") || feeds.any(|feed| feed["outcome"] != "caught_up") {
        return Err(format!("{function} replied {body}").into());
    }
    Ok(Cost { wall, cpu: usage.utime + usage.stime, peak_rss_bytes: usage.maxrss })
}

/// As much of Lambda as one invocation needs. AWS's emulator would hide the process from `wait4`.
struct RuntimeApi {
    event: Mutex<Option<Value>>,
    replied: mpsc::Sender<Request>,
}

impl Service for RuntimeApi {
    fn handle(&self, request: Request) -> Reply {
        if !request.path().ends_with("/invocation/next") {
            let _ = self.replied.send(request);
            return Reply::empty(202);
        }
        let Some(event) = self.event.lock().take() else { return Reply { head_delay: PATIENCE, ..Reply::empty(500) } };
        Reply::json(200, &event)
            .with_header("lambda-runtime-aws-request-id", "bench")
            .with_header("lambda-runtime-deadline-ms", &(Timestamp::now() + PATIENCE).as_millisecond().to_string())
    }
}

/// Notes the name of each call on its way to moto.
struct Recorder {
    aws: Aws,
    calls: Mutex<Vec<String>>,
}

impl Service for Recorder {
    fn handle(&self, request: Request) -> Reply {
        let name = request.header("x-amz-target").map(str::to_owned).or_else(|| request.param("x-id"));
        self.calls.lock().push(name.unwrap_or_else(|| request.method().to_string()));
        self.aws.forward(&request)
    }
}
