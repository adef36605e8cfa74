//! How many items one slice asks for at a time.

/// After this many pages at a lowered ceiling, what was too large may lie behind.
const PAGES_BEFORE_A_RISE: u32 = 8;

#[derive(Clone, Copy)]
pub(crate) struct PageSize {
    pub items: u32,
    ceiling: u32,
    pages_at_ceiling: u32,
    configured: u32,
}

impl PageSize {
    pub(crate) fn new(configured: u32) -> Self {
        Self { items: configured, ceiling: configured, pages_at_ceiling: 0, configured }
    }

    /// After a page that was too large.
    pub(crate) fn halved(self) -> Self {
        let half = (self.items / 2).max(1);
        Self { items: half, ceiling: half, pages_at_ceiling: 0, ..self }
    }

    /// To find the item that spoils a page.
    pub(crate) fn of_one(self) -> Self {
        Self { items: 1, ..self }
    }

    /// After a page that was taken.
    pub(crate) fn widened(mut self) -> Self {
        self.pages_at_ceiling += u32::from(self.items == self.ceiling);
        if self.pages_at_ceiling == PAGES_BEFORE_A_RISE {
            (self.ceiling, self.pages_at_ceiling) = ((self.ceiling * 2).min(self.configured), 0);
        }
        Self { items: (self.items * 2).min(self.ceiling), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_that_was_too_large_is_tried_again_only_after_some_pages() {
        let sizes = std::iter::successors(Some(PageSize::new(10).halved().of_one()), |size| Some(size.widened()));
        let sizes: Vec<u32> = sizes.map(|size| size.items).take(13).collect();
        assert_eq!(sizes, [1, 2, 4, 5, 5, 5, 5, 5, 5, 5, 5, 10, 10]);
    }
}
