//! The eSDK's platform description file: one `KEY value` pair on each line.

use std::{io::Read, path::Path};

use corefield_fabric::decode_text;

use crate::protocol::Rectangle;

const MAX_BYTES: u64 = 1 << 20;

/// What an HDF file says of the board.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Platform {
    pub version: String,
    /// The chips' bounding box.
    pub cores: Rectangle,
    pub is_e64: bool,
    /// The first external memory.
    pub memory: Segment,
}

impl Platform {
    pub fn read(path: &Path) -> Result<Self, String> {
        let name = path.display();
        if path.extension().is_some_and(|extension| extension == "xml") {
            return Err(format!("{name} is for the eSDK's debugger; pass the .hdf file beside it"));
        }
        if !path.is_file() {
            return Err(format!("{name} is not a file"));
        }
        let mut bytes = Vec::new();
        corefield_fabric::open_input(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|cause| format!("cannot read {name}: {cause}"))?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(format!("{name} is over 1 MiB, too long for an HDF file"));
        }
        Self::parse(&decode_text(&bytes))
            .map_err(|problem| format!("{name}{}", problem.replace(char::is_control, "?")))
    }

    /// An error starts with a colon, and with the line's number if it has one.
    fn parse(text: &str) -> Result<Self, String> {
        let mut description = Description::default();
        for (index, line) in text.lines().enumerate() {
            let mut words = line.split("//").next().unwrap_or_default().split_whitespace();
            if let Some(key) = words.next() {
                let value = words.next().ok_or_else(|| format!("{key:.40} has no value"));
                value
                    .and_then(|value| description.set(key, value))
                    .map_err(|problem| format!(":{}: {problem}", index + 1))?;
            }
        }
        description.finish().map_err(|problem| format!(": {problem}"))
    }
}

struct Chip {
    side: u32,
    row: Option<u32>,
    col: Option<u32>,
}

/// An external memory: where it lies for the host and for the cores, and its size.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Segment {
    pub host_base: Option<u32>,
    pub device_base: Option<u32>,
    pub size: Option<u32>,
}

#[derive(Default)]
struct Description {
    version: String,
    chip_count: Option<u32>,
    segment_count: Option<u32>,
    chips: Vec<Chip>,
    segments: Vec<Segment>,
}

impl Description {
    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        let small = || {
            let number = value.parse().ok().filter(|&number: &u32| number < 64);
            number.ok_or_else(|| format!("{key} must be a number from 0 to 63, not {value:.40}"))
        };
        let address = || {
            let digits = value.trim_start_matches("0x").trim_start_matches("0X");
            u32::from_str_radix(digits, 16)
                .map_err(|_| format!("{key} must be a 32-bit hexadecimal number, not {value:.40}"))
        };
        let chip = self.chips.last_mut().ok_or_else(|| format!("{key} comes before any CHIP"));
        let segment =
            self.segments.last_mut().ok_or_else(|| format!("{key} comes before any EMEM"));
        match key {
            "PLATFORM_VERSION" => value.clone_into(&mut self.version),
            "NUM_CHIPS" => self.chip_count = Some(small()?),
            "CHIP" => {
                let side = if value == "E64G401" { 8 } else { 4 };
                self.chips.push(Chip { side, row: None, col: None });
            }
            "CHIP_ROW" => chip?.row = Some(small()?),
            "CHIP_COL" => chip?.col = Some(small()?),
            "NUM_EXT_MEMS" => self.segment_count = Some(small()?),
            "EMEM" => self.segments.push(Segment::default()),
            "EMEM_BASE_ADDRESS" => segment?.host_base = Some(address()?),
            "EMEM_EPI_BASE" => segment?.device_base = Some(address()?),
            "EMEM_SIZE" => segment?.size = Some(address()?),
            "EMEM_TYPE" | "ESYS_REGS_BASE" => {}
            _ => return Err(format!("unknown key {key:.40}")),
        }
        Ok(())
    }

    fn finish(self) -> Result<Platform, String> {
        for (key, declared, found) in [
            ("NUM_CHIPS", self.chip_count, self.chips.len()),
            ("NUM_EXT_MEMS", self.segment_count, self.segments.len()),
        ] {
            if let Some(declared) = declared.filter(|&declared| declared as usize != found) {
                return Err(format!("{key} is {declared}, but the file describes {found}"));
            }
        }
        let side = self.chips.first().ok_or("the file describes no CHIP")?.side;
        let (mut top, mut left, mut bottom, mut right) = (u32::MAX, u32::MAX, 0, 0);
        for chip in &self.chips {
            let (row, col) = chip.row.zip(chip.col).ok_or("a CHIP lacks CHIP_ROW or CHIP_COL")?;
            (top, left) = (top.min(row), left.min(col));
            (bottom, right) = (bottom.max(row + chip.side), right.max(col + chip.side));
        }
        let memory = self.segments.into_iter().next().unwrap_or_default();
        let cores =
            Rectangle { first_core: top * 64 + left, rows: bottom - top, cols: right - left };
        Ok(Platform { version: self.version, cores, is_e64: side == 8, memory })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STOCK: &str = include_str!("../../../sdk/bsp/parallella16.hdf");

    #[test]
    fn the_stock_file_describes_a_parallella() {
        let platform = Platform::parse(STOCK).unwrap();
        let memory = &platform.memory;
        assert_eq!(platform.cores, Rectangle { first_core: 0x808, rows: 4, cols: 4 });
        assert_eq!((memory.device_base, memory.size), (Some(0x8e00_0000), Some(32 << 20)));
        assert_eq!(Platform::parse(&STOCK.replace(' ', " \t")).unwrap(), platform);
    }

    #[test]
    fn several_chips_make_their_bounding_box() {
        let text =
            STOCK.replace("NUM_CHIPS 1", "NUM_CHIPS 2\nCHIP E16G301\nCHIP_ROW 32\nCHIP_COL 4");
        let cores = Platform::parse(&text).unwrap().cores;
        assert_eq!(cores, Rectangle { first_core: 0x804, rows: 4, cols: 8 });
    }

    #[test]
    fn mistakes_are_named_with_their_line() {
        for (from, to, message) in [
            ("CHIP_ROW 32", "CHIP_ROW 64", ":6: CHIP_ROW must be a number from 0 to 63, not 64"),
            ("CHIP_ROW 32", "CHIP_ROW", ":6: CHIP_ROW has no value"),
            ("CHIP_ROW", "ROW", ":6: unknown key ROW"),
            ("CHIP E16G301", "", ":6: CHIP_ROW comes before any CHIP"),
            ("0x02000000", "big", ":13: EMEM_SIZE must be a 32-bit hexadecimal number, not big"),
            ("NUM_CHIPS 1", "NUM_CHIPS 2", ": NUM_CHIPS is 2, but the file describes 1"),
            ("CHIP_COL 8", "", ": a CHIP lacks CHIP_ROW or CHIP_COL"),
            (STOCK, "", ": the file describes no CHIP"),
        ] {
            assert_eq!(Platform::parse(&STOCK.replace(from, to)).unwrap_err(), message);
        }
    }
}
