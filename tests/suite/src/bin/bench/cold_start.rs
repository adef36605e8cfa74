//! A function from its process's start to the end of a poll with nothing new, beside one that only makes the calls,
//! and beside itself over TLS.

use std::path::Path;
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
use crate::{Result, ship, tls};

/// Each takes some milliseconds, so it needs more of them than the other cases.
const ROUNDS: usize = 41;
const PATIENCE: Duration = Duration::from_secs(60);
const CONFIG_KEY: &str = "tidemark.yaml";
const TLS_CONFIG_KEY: &str = "tls.yaml";
/// Read beside the stand-ins' authority, since a real function has to load its system's.
const SYSTEM_ROOTS: &str = "/etc/ssl/certs";
const FUNCTION: &str = "tidemark-eventlogfile";
const BARE_FUNCTION: &str = "bare-function";
const TYPES: usize = 70;

pub(crate) fn print() -> Result<()> {
    let (aws, salesforce, loki) = (Aws::connect(), Salesforce::new(system_clock()), Loki::new(system_clock()).serve());
    let (table, bucket, org) = (aws.create_table(), aws.create_bucket(), salesforce.serve());
    let types: Vec<&'static str> = (0..TYPES).map(|number| &*format!("Type{number}").leak()).collect();
    salesforce.configure(|settings| settings.event_types.extend(&types));
    let source = |types: &[&str]| json!({"type": "eventlogfile", "event_types": types});
    let mut config = json!({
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
        invoke(function, event, &origin, (&proxy.url(), None))?;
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

    let (other_table, other_org) = (aws.create_table(), Salesforce::new(system_clock()));
    let (server, authority) = (other_org.serve(), tempfile::NamedTempFile::new()?);
    let (org_front, aws_front) = (tls::front_of_org(&other_org, &server.url()), tls::front_of(&aws.endpoint()));
    std::fs::write(&authority, tls::AUTHORITY.pem())?;
    (config["state"], config["orgs"]) =
        (format!("dynamodb://{}", other_table.name()).into(), ship::orgs(&other_org, &org_front.url()));
    bucket.put(TLS_CONFIG_KEY, config.to_string());
    let tls_origin = origin.replace(CONFIG_KEY, TLS_CONFIG_KEY);
    let over_tls = || invoke(FUNCTION, &poll, &tls_origin, (&aws_front.url(), Some(authority.path())));
    over_tls()?;

    let measure = |function, event| invoke(function, event, &origin, (&aws.endpoint(), None));
    let round = |_| Ok((measure(FUNCTION, &poll)?, measure(BARE_FUNCTION, &same_calls)?, over_tls()?));
    let (plain, bare, secure): (Vec<Cost>, Vec<Cost>, Vec<Cost>) = (0..ROUNDS).map(round).collect::<Result<_>>()?;
    println!("\nA cold start with nothing new, against the bare function: {}.", compared(&plain, &bare));
    println!("Over TLS, against the same over plain HTTP: {}.", compared(&secure, &plain));

    let poll = json!({"source": "many"});
    measure(FUNCTION, &poll)?;
    salesforce.reset_usage();
    measure(FUNCTION, &poll)?;
    println!("\nSalesforce API calls for {TYPES} event types with nothing new: {}.", salesforce.usage().api_calls);
    Ok(())
}

fn compared(ours: &[Cost], other: &[Cost]) -> String {
    let by = |time: fn(&Cost) -> Duration| {
        let [ours, other] = [ours, other].map(|rounds| median_seconds(rounds, time) * 1000.0);
        format!("{ours:.1} ms against {other:.1} ms ({:.2}×)", ours / other)
    };
    format!("{} in wall time, and {} in CPU", by(|cost| cost.wall), by(|cost| cost.cpu))
}

/// Starts a function, gives it one event, and ends it once it has replied.
fn invoke(function: &str, event: &Value, config: &str, (aws, authority): (&str, Option<&Path>)) -> Result<Cost> {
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
    if let Some(authority) = authority {
        command.env("SSL_CERT_FILE", authority).env("SSL_CERT_DIR", SYSTEM_ROOTS);
    }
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
