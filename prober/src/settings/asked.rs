//! Records what the code asks of a config while it reads one, for the test that generates the reference.

use std::any::Any;
use std::cell::RefCell;
use std::path::PathBuf;
use std::time::Duration;

use super::Size;
use crate::sys::account::own_home;

#[derive(Default)]
pub(crate) struct Asked {
    /// As errors name its table: `[[target]] 1`.
    pub place: String,
    pub name: &'static str,
    /// As a config would have it.
    pub default: Option<String>,
    pub choices: Vec<&'static str>,
    pub is_table: bool,
}

thread_local!(static ASKED: RefCell<Vec<Asked>> = RefCell::default());

/// Each setting that `read` asks for, in order.
pub(crate) fn during(read: impl FnOnce()) -> Vec<Asked> {
    ASKED.take();
    read();
    ASKED.take()
}

pub(super) fn note(place: &str, name: &'static str, change: impl FnOnce(&mut Asked)) {
    ASKED.with_borrow_mut(|all| {
        let known = all.iter().position(|it| it.place == place && it.name == name);
        let at = known.unwrap_or(all.len());
        all.extend(known.is_none().then(|| Asked {
            place: place.into(),
            name,
            ..Asked::default()
        }));
        change(&mut all[at]);
    });
}

pub(crate) fn written(value: &dyn Any) -> String {
    let span = |span: &Duration| {
        let units = [(3600, 'h'), (60, 'm'), (1, 's')];
        let (size, unit) =
            units.into_iter().find(|it| span.as_secs().is_multiple_of(it.0)).unwrap();
        format!("{}{unit}", span.as_secs_f64() / size as f64)
    };
    let path =
        |path: &PathBuf| if *path == own_home() { "~".into() } else { path.display().to_string() };
    None.or(value.downcast_ref().map(bool::to_string))
        .or(value.downcast_ref().map(u32::to_string))
        .or(value.downcast_ref::<String>().cloned())
        .or(value.downcast_ref().map(|it: &Size| it.to_string().replace(' ', "")))
        .or(value.downcast_ref().map(span))
        .or(value.downcast_ref().map(path))
        .expect("a default of this type needs a way to be written")
}
