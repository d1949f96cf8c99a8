//! `for_each`.

mod for_each;
