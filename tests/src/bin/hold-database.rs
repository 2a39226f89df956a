//! `hold-database FILE SQL`: runs the SQL, prints `holding`, and keeps its locks until it is killed.
//!
//! A process never conflicts with its own locks, so a test needs another one to hold them.

use std::time::Duration;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, path, sql] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: hold-database FILE SQL".into());
    };
    let database = rusqlite::Connection::open(path)?;
    database.execute_batch(sql)?;
    println!("holding");
    // Longer than any test, and an end for one whose test was killed.
    std::thread::sleep(Duration::from_secs(1800));
    Ok(())
}
