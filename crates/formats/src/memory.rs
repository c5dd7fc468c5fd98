//! Refusing a matrix that memory cannot hold, before the kernel ends the process for it.

use std::{fs, io::Read};

use crate::error::Fault;

/// Smaller matrices are not worth asking the kernel about.
const ALWAYS_FITS: usize = 1 << 24;

/// The bytes that this process can still use: free memory and swap, within its control group's
/// limit. `None` where the system does not say.
pub fn available_memory() -> Option<u64> {
    let information = fs::read_to_string("/proc/meminfo").ok()?;
    let free = 1024 * (field(&information, "MemAvailable:")? + field(&information, "SwapFree:")?);
    Some(control_group_room().map_or(free, |room| room.min(free)))
}

fn control_group_room() -> Option<u64> {
    // Versions 2 and 1 of control groups, as a container sees them.
    let versions = [("", "memory.max", "anon"), ("memory/", "memory.limit_in_bytes", "total_rss")];
    versions.into_iter().find_map(|(folder, limit, used)| {
        let read = |name| fs::read_to_string(format!("/sys/fs/cgroup/{folder}{name}")).ok();
        let limit: u64 = read(limit)?.trim().parse().ok()?;
        Some(limit.saturating_sub(field(&read("memory.stat")?, used)?))
    })
}

fn field(text: &str, name: &str) -> Option<u64> {
    let mut words = text.split_whitespace().skip_while(|&word| word != name);
    words.nth(1)?.parse().ok()
}

/// An empty vector with room for a matrix.
pub(crate) fn room_for(rows: usize, columns: usize) -> Result<Vec<f64>, Fault> {
    let mut values = Vec::new();
    let bytes = rows.checked_mul(columns).and_then(|count| count.checked_mul(8));
    let fits = |bytes: usize| {
        bytes < ALWAYS_FITS || available_memory().is_none_or(|room| bytes as u64 <= room)
    };
    if bytes.is_some_and(fits) && values.try_reserve_exact(rows * columns).is_ok() {
        return Ok(values);
    }
    let gigabytes = rows as f64 * columns as f64 * 8e-9;
    Err(Fault::new(format!(
        "a dense {rows} x {columns} matrix needs {gigabytes:.1} GB, which is too large for memory"
    )))
}

/// A matrix of zeros, whose pages cost nothing until they are written.
pub(crate) fn zeros(rows: usize, columns: usize) -> Result<Vec<f64>, Fault> {
    drop(room_for(rows, columns)?);
    Ok(vec![0.0; rows * columns])
}

/// All of a file whose reader must move about in it. It may take half of the free memory.
pub(crate) fn read_whole(source: &mut dyn Read) -> Result<Vec<u8>, Fault> {
    let (mut bytes, most) = (Vec::new(), available_memory().map_or(u64::MAX, |room| room / 2));
    if source.take(most).read_to_end(&mut bytes)? as u64 == most {
        return Err(Fault::new("the file is too large for memory"));
    }
    Ok(bytes)
}

/// Makes room for `more` values in a matrix whose size is not known in advance.
pub(crate) fn grow(values: &mut Vec<f64>, more: usize) -> Result<(), Fault> {
    if values.capacity() - values.len() >= more {
        return Ok(());
    }
    let more = more.max(values.len() / 4);
    let fits =
        more * 8 < ALWAYS_FITS || available_memory().is_none_or(|room| more as u64 * 8 <= room);
    if fits && values.try_reserve_exact(more).is_ok() {
        return Ok(());
    }
    Err(Fault::new(format!("the matrix is too large for memory, after {} values", values.len())))
}
