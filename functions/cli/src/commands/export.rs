//! `tidemark export`.

use std::io::{BufWriter, IsTerminal, Write};

use tidemark_core::model::{Error, counted, inert};
use tidemark_core::operate::{Export, Exported, Found};
use tidemark_core::shape::COMMON_FIELDS;

use super::{Context, Exit};
use crate::args::{self, Format};
use crate::output::Report;

/// A spreadsheet runs a cell that starts with one of these, even after spaces. The last four are their wide forms.
const STARTS_OF_A_FORMULA: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

pub(super) async fn export(context: &Context, args: args::Export) -> Result<Exit, Error> {
    let config = context.config().await?;
    super::chosen_sources(&config, &args.sources)?;
    let to = args.to.as_ref().map(|text| context.moment("--to", text)).transpose()?;
    let span = context.moment("--from", &args.from)?..to.unwrap_or_else(|| context.app.runtime().now());
    if span.is_empty() {
        return Err(Error::Usage("--from must be earlier than --to, which is the present by default".to_owned()));
    }
    let unsigned_until = args.unsigned_until.as_ref().map(|it| context.moment("--unsigned-until", it)).transpose()?;
    let (user, address) = (args.user.as_deref(), args.ip.as_deref());
    let asked = Export { sources: &args.sources, span, user, address, unsigned_until };

    let names = [&["source", "event_type", "org"][..], &COMMON_FIELDS, &["level"]].concat();
    let is_terminal = std::io::stdout().is_terminal();
    let render = |found: &Found| {
        let text = match args.format {
            Format::Ndjson => serde_json::to_string(found).unwrap_or_default() + "\n",
            Format::Csv => row(&found.timestamp.to_string(), names.iter().map(|name| found.get(name)), &found.line),
        };
        if is_terminal { format!("{}\n", inert(text.trim_end())).into() } else { text.into_bytes() }
    };
    let mut header = (args.format == Format::Csv).then(|| row("timestamp", names.iter().copied(), "line"));
    let mut output = BufWriter::with_capacity(64 << 10, std::io::stdout());
    let mut write = |bytes: &[u8]| {
        header.take().map_or(Ok(()), |header| output.write_all(header.as_bytes()))?;
        output.write_all(bytes)
    };
    let mut exported = context.app.export(&config, &asked, &render, &mut write).await?;
    let ended = write(b"").and_then(|()| output.flush());
    let failure = ended.err().filter(|error| error.kind() != std::io::ErrorKind::BrokenPipe);
    exported.faults.extend(failure.map(|error| format!("The output cannot be written: {error}.")));
    tell(&exported);
    Ok(Exit::trouble_if(!exported.faults.is_empty()))
}

fn row<'a>(first: &'a str, others: impl Iterator<Item = &'a str>, last: &'a str) -> String {
    let as_text = |cell: &str| {
        let would_run = cell.starts_with(['\t', '\r', '\n']) || cell.trim_start().starts_with(STARTS_OF_A_FORMULA);
        format!("\"{}{}\"", if would_run { "'" } else { "" }, cell.replace('"', "\"\""))
    };
    Vec::from_iter([first].into_iter().chain(others).chain([last]).map(as_text)).join(",") + "\r\n"
}

fn tell(Exported { records, from, aliases, blind_spots, faults }: &Exported) {
    Report::Stderr.line(format_args!("{} from {from}.", counted(*records, "record")));
    if !aliases.is_empty() {
        Report::Stderr.wrapped("Also known as: ", &Vec::from_iter(aliases.iter().map(String::as_str)).join(", "));
    }
    blind_spots.iter().for_each(|spot| Report::Stderr.wrapped("not searched: ", spot));
    faults.iter().for_each(|fault| Report::Stderr.wrapped("INCOMPLETE: ", fault));
}
