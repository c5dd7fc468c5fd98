//! The requests for memory and instructions.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{
    Request,
    wire::{self, Fields},
};
use crate::{Result, listing::Instruction, refuse};

/// The most that one request gets. An editor asks again for the rest.
const MAX_READ_BYTES: u32 = 1 << 20;
const MAX_INSTRUCTIONS: u32 = 1 << 12;

impl Request<'_> {
    pub(super) fn read_memory(&mut self) -> Result<Value> {
        let address = wire::address(self.arguments, "memoryReference")?;
        let count = self.arguments.number("count")?.min(MAX_READ_BYTES) as usize;
        let bytes = self.view().read_some(self.state.core, address, count);
        Ok(json!({
            "address": wire::reference(address),
            "data": STANDARD.encode(&bytes),
            "unreadableBytes": count - bytes.len(),
        }))
    }

    pub(super) fn write_memory(&mut self) -> Result<Value> {
        let address =
            self.view().global(self.state.core, wire::address(self.arguments, "memoryReference")?);
        let Ok(bytes) = STANDARD.decode(self.arguments.text("data")?) else {
            refuse!("`data` is not base64")
        };
        let count = bytes.len();
        self.driver.write(self.target, address, bytes)?;
        Ok(json!({"bytesWritten": count}))
    }

    pub(super) fn disassemble(&mut self) -> Result<Value> {
        let (view, core) = (self.view(), self.state.core);
        let address = wire::address(self.arguments, "memoryReference")?;
        let (count, skip) = (
            self.arguments.number("instructionCount")?,
            self.arguments["instructionOffset"].as_i64().unwrap_or(0),
        );
        if count > MAX_INSTRUCTIONS || skip.unsigned_abs() > MAX_INSTRUCTIONS.into() {
            refuse!("a listing has at most {MAX_INSTRUCTIONS} instructions");
        }
        let before = view.instructions_before(core, address, (-skip).max(0) as usize);
        let after = view.instructions(core, address, (skip + i64::from(count)).max(0) as usize);
        let show = |it: &Instruction| {
            let bytes: Vec<_> = it.bytes.iter().map(|byte| format!("{byte:02x}")).collect();
            let mut entry = json!({
                "address": wire::reference(it.address),
                "instructionBytes": bytes.join(" "),
                "instruction": it.text,
            });
            if let Some(symbol) = it.symbol.as_ref().filter(|symbol| !symbol.contains('+')) {
                entry["symbol"] = symbol.as_str().into();
            }
            if let Some(line) = &it.line {
                (entry["location"], entry["line"]) = self.source_and_line(line);
            }
            entry
        };
        // The editor counts on getting as many as it asked for, even where there is no memory.
        let entry = |index: i64| {
            let found = match usize::try_from(index) {
                Ok(index) => after.get(index),
                Err(_) => before.len().checked_add_signed(index as isize).map(|at| &before[at]),
            };
            found.map_or_else(
                || json!({"address": "-1", "instruction": "", "presentationHint": "invalid"}),
                show,
            )
        };
        Ok(json!({"instructions": (skip..skip + i64::from(count)).map(entry).collect::<Vec<_>>()}))
    }
}
