//! A page of the manual, taken apart.

use std::fs;

use regex::Regex;

use crate::deployment::tools::in_checkout;

pub(super) struct Page {
    /// From the checkout.
    pub path: String,
    /// All that lies outside the blocks.
    pub prose: String,
    pub blocks: Vec<Block>,
}

/// A fenced block.
#[derive(Debug)]
pub(super) struct Block {
    pub language: String,
    pub text: String,
    /// Where it stands in [`Page::prose`].
    pub place: usize,
    /// What the page says that it prints: a `text` block that follows a shell block directly.
    pub output: Option<String>,
}

impl Page {
    pub(super) fn read(path: &str) -> Self {
        let text = fs::read_to_string(in_checkout(path)).unwrap_or_else(|error| panic!("{path}: {error}"));
        let (mut prose, mut blocks, mut lines) = (String::new(), Vec::<Block>::new(), text.lines());
        while let Some(line) = lines.next() {
            let Some((indent, language)) = line.split_once("```").filter(|(indent, _)| indent.trim().is_empty()) else {
                prose.extend([line, "\n"]);
                continue;
            };
            let inside = lines.by_ref().take_while(|line| line.trim() != "```");
            let text = String::from_iter(inside.flat_map(|line| [line.strip_prefix(indent).unwrap_or(line), "\n"]));
            match blocks.last_mut() {
                Some(last) if last.language == "sh" && language == "text" && prose[last.place..].trim().is_empty() => {
                    last.output = Some(text);
                }
                _ => blocks.push(Block { language: language.to_owned(), text, place: prose.len(), output: None }),
            }
        }
        Self { path: path.to_owned(), prose, blocks }
    }

    pub(super) fn all() -> Vec<Self> {
        let in_folder = |folder: &'static str| {
            let names = fs::read_dir(in_checkout(folder)).unwrap().map(|entry| entry.unwrap().file_name());
            names.map(move |name| format!("{folder}{}", name.display())).filter(|path| path.ends_with(".md"))
        };
        in_folder("").chain(in_folder("docs/")).map(|path| Self::read(&path)).collect()
    }

    /// The anchor of each heading, as GitHub makes it.
    pub(super) fn anchors(&self) -> Vec<String> {
        let anchor = |heading: &str| {
            let kept = heading.chars().filter(|it| it.is_alphanumeric() || " -_".contains(*it));
            String::from_iter(kept).to_lowercase().replace(' ', "-")
        };
        found(r"(?m)^#+ (.+)", &self.prose).into_iter().map(anchor).collect()
    }
}

impl Block {
    /// Asserts that `printed` has the words of [`Self::output`], in their order. Times, ports and ids may differ.
    #[track_caller]
    pub(super) fn assert_printed(&self, printed: &str) {
        let varying = r"\n|…|\d{4}-\d\d-\d\dT[\d:.]+Z|127\.0\.0\.1:\d+|https://[\w.]+example\.com|\b[0-9a-f]{12,}\b";
        let words = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
        let all = words(printed);
        let mut rest = all.as_str();
        for piece in Regex::new(varying).unwrap().split(self.output.as_deref().unwrap_or_default()).map(words) {
            let Some((_, after)) = rest.split_once(&piece) else {
                panic!("the page promises `{piece}` of\n{}which printed\n{printed}", self.text)
            };
            rest = after;
        }
    }
}

/// The first group of each match.
pub(super) fn found<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|groups| groups.get(1).unwrap().as_str()).collect()
}
