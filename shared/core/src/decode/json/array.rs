//! The items of an array that lies inside a page, found in one pass over the page.

use super::Element;
use super::scan::Scan;

/// So many elements are listed. A longer array takes no more memory.
pub const LISTED: usize = 16_384;

/// The elements of an array in a page.
#[derive(Default)]
pub struct Elements<'a> {
    pub first: Vec<Element<'a>>,
    /// The text of those that are not listed, for [`next_element`].
    pub others: &'a str,
    /// From the first to the last.
    all: &'a str,
}

impl<'a> Elements<'a> {
    /// `None` unless `text` is an array.
    pub fn parse(text: &'a str) -> Option<Self> {
        Scan::whole(text, Self::read)
    }

    fn read(scan: &mut Scan<'a>) -> Option<Self> {
        // The text from the first element on, from the first that is not listed, and from the last.
        let (mut first, mut all, mut others, mut last) = (Vec::new(), None, None, ("", ""));
        scan.list(*b"[]", |scan| {
            let rest = scan.rest();
            all.get_or_insert(rest);
            if first.len() < LISTED {
                last = (rest, first.push_mut(Element::read(scan)?).text());
            } else {
                others.get_or_insert(rest);
                last = (rest, scan.spanned(|scan| scan.value(0))?.0);
            }
            Some(())
        })?;
        let after = last.0.len() - last.1.len();
        let [all, others] = [all, others].map(|rest| rest.map_or("", |rest| &rest[..rest.len() - after]));
        Some(Self { first, others, all })
    }

    /// The page that has this array, with the array emptied.
    pub fn cut_from(&self, page: &str) -> String {
        let start = self.all.as_ptr().addr().checked_sub(page.as_ptr().addr());
        let around = start.and_then(|start| Some([page.get(..start)?, page.get(start + self.all.len()..)?]));
        around.map_or_else(|| page.to_owned(), |around| around.concat())
    }
}

/// All the elements of the array at `path`, and the page without them. See [`find_array`].
pub fn split_page<'a>(page: &'a [u8], path: &str) -> Option<(Vec<Element<'a>>, String)> {
    let page = str::from_utf8(page).ok()?;
    let mut found = find_array(page, path)?;
    found.first.extend(std::iter::from_fn(|| next_element(&mut found.others)));
    let surround = found.cut_from(page);
    Some((found.first, surround))
}

/// Takes one element off a list of them with commas between.
pub fn next_element<'a>(list: &mut &'a str) -> Option<Element<'a>> {
    let mut scan = Scan::of(list);
    let element = Element::read(&mut scan)?;
    *list = scan.rest().trim_start_matches(',');
    Some(element)
}

/// The array at a dotted `path`. `None` unless the path leads to one array and to nothing else;
/// [`Record::raw`](super::Record::raw) tells the other cases apart.
pub fn find_array<'a>(page: &'a str, path: &str) -> Option<Elements<'a>> {
    let mut found = Vec::new();
    Scan::whole(page, |scan| search(scan, path, &mut found))?;
    found.pop().filter(|_| found.is_empty())
}

fn search<'a>(scan: &mut Scan<'a>, path: &str, found: &mut Vec<Elements<'a>>) -> Option<()> {
    scan.list(*b"{}", |scan| {
        match path.strip_prefix(&scan.unescaped_name()?).map(|rest| (rest, rest.strip_prefix('.'))) {
            Some(("", _)) => Elements::read(scan).map(|elements| found.push(elements)),
            Some((_, Some(path))) => search(scan, path, found),
            _ => scan.value(0),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_array_is_taken_only_where_the_path_is_plain() {
        let page = r#"{"a":{"next":1,"b":[ {"b":[]} , 2 ]},"ab":3}"#;
        let items = find_array(page, "a.b").unwrap();
        assert_eq!(items.first.iter().map(Element::text).collect::<Vec<_>>(), [r#"{"b":[]}"#, "2"]);
        assert_eq!(items.cut_from(page), r#"{"a":{"next":1,"b":[  ]},"ab":3}"#);
        for page in [r#"{"a":{"b":null}}"#, r#"{"a":{"b":[]},"a.b":[]}"#, r#"{"a":1}"#, "{}", r#"{"a":{"b":[]}}x"#] {
            assert!(find_array(page, "a.b").is_none(), "{page}");
        }
    }

    #[test]
    fn the_elements_that_are_not_listed_are_found_again() {
        let page =
            format!(r#"{{"a":[{}7 , "x,y",{{"b":[1,2]}}\n,null ],"z":1}}"#, "0,".repeat(LISTED)).replace("\\n", "\n");
        let items = find_array(&page, "a").unwrap();
        let mut others = items.others;
        let others = Vec::from_iter(std::iter::from_fn(|| next_element(&mut others).map(|it| it.text())));
        assert_eq!(others, ["7", r#""x,y""#, r#"{"b":[1,2]}"#, "null"]);
        assert_eq!(items.cut_from(&page), r#"{"a":[ ],"z":1}"#);
    }
}
