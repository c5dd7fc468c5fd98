//! Reads types.

use addr2line::gimli::{self, AttributeValue, UnitOffset, constants as dw};

use super::{Entry, UnitReader, constant};
use crate::dwarf::{Member, Number, Type, types::MAX_DEPTH};

impl<'data> UnitReader<'_, 'data> {
    pub(super) fn children(&mut self, offset: UnitOffset) -> Vec<Entry<'data>> {
        let (unit, mut children) = (self.unit, Vec::new());
        let Ok(mut entries) = unit.entries_at_offset(offset) else { return children };
        if matches!(entries.next_dfs(), Ok(Some(_))) {
            while let Ok(Some(entry)) = entries.next_dfs()
                && entry.depth() > 0
                && self.spend(4 * entry.attrs().len()).is_some()
            {
                children.extend((entry.depth() == 1).then(|| entry.clone()));
            }
        }
        children
    }

    /// The type of `entry`, and how deeply it nests. `level` counts the types being read.
    pub(super) fn type_of(&mut self, entry: &Entry<'data>, level: usize) -> (Type, usize) {
        match self.inherited(entry, dw::DW_AT_type) {
            Some(AttributeValue::UnitRef(offset)) => self.type_at(offset, level + 1),
            _ => (Type::Void, 0),
        }
    }

    pub(super) fn type_at(&mut self, offset: UnitOffset, level: usize) -> (Type, usize) {
        if let Some(known) = self.types.get(&offset) {
            return known.clone();
        }
        // A type that contains itself finds this.
        self.types.insert(offset, (Type::Void, 0));
        let ty = self.new_type(offset, level).filter(|&(_, depth)| depth < MAX_DEPTH);
        let ty = ty.unwrap_or_default();
        self.types.insert(offset, ty.clone());
        ty
    }

    fn new_type(&mut self, offset: UnitOffset, level: usize) -> Option<(Type, usize)> {
        let entry = self.unit.entry(offset).ok().filter(|_| level < MAX_DEPTH)?;
        self.spend(4 * entry.attrs().len())?;
        let (inner, mut depth) = self.type_of(&entry, level);
        let (name, size) = (self.name(&entry), self.number(&entry, dw::DW_AT_byte_size));
        let tagged = |word: &str| format!("{word} {}", name.as_deref().unwrap_or("{...}")).into();
        let ty = match entry.tag() {
            dw::DW_TAG_base_type => {
                let AttributeValue::Encoding(encoding) = entry.attr_value(dw::DW_AT_encoding)?
                else {
                    return None;
                };
                let number = match encoding {
                    dw::DW_ATE_signed | dw::DW_ATE_signed_char => Number::Signed,
                    dw::DW_ATE_boolean => Number::Boolean,
                    dw::DW_ATE_float => Number::Float,
                    dw::DW_ATE_complex_float => {
                        let part = Type::Number("float".into(), size? / 2, Number::Float);
                        let parts = Type::Array(part.into(), Some(2));
                        return Some((Type::Alias(name?.into(), parts.into()), 3));
                    }
                    _ => Number::Unsigned,
                };
                Type::Number(name?.into(), size?, number)
            }
            dw::DW_TAG_pointer_type | dw::DW_TAG_reference_type => Type::Pointer(inner.into()),
            dw::DW_TAG_typedef => Type::Alias(name?.into(), inner.into()),
            dw::DW_TAG_const_type => Type::Qualified("const", inner.into()),
            dw::DW_TAG_volatile_type => Type::Qualified("volatile", inner.into()),
            dw::DW_TAG_restrict_type | dw::DW_TAG_atomic_type => inner,
            dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type => {
                let id = self.info.records.len();
                self.info.records.push(Vec::new());
                self.unfinished.push((id, offset));
                let word = if entry.tag() == dw::DW_TAG_union_type { "union" } else { "struct" };
                Type::Record { name: tagged(word), size: size.unwrap_or(0), id }
            }
            dw::DW_TAG_enumeration_type => {
                let entries = self.children(offset);
                let constants = entries.iter().filter_map(|entry| {
                    Some((self.name(entry)?, constant(entry.attr_value(dw::DW_AT_const_value)?)?))
                });
                Type::Enum(tagged("enum"), size?, constants.collect())
            }
            dw::DW_TAG_array_type => {
                let dimensions = self.children(offset);
                depth += dimensions.len();
                dimensions.iter().take(MAX_DEPTH).rfold(inner, |element, dimension| {
                    let last = self.number(dimension, dw::DW_AT_upper_bound);
                    let len = self.number(dimension, dw::DW_AT_count);
                    Type::Array(element.into(), len.or(last.map(|last| last.wrapping_add(1))))
                })
            }
            dw::DW_TAG_subroutine_type => {
                let entries = self.children(offset);
                let describe = |entry: &Entry<'data>| match entry.tag() {
                    dw::DW_TAG_formal_parameter => self.type_of(entry, level).0.to_string(),
                    _ => "...".to_owned(),
                };
                let parameters: Vec<String> = entries.iter().take(32).map(describe).collect();
                let text =
                    if entries.is_empty() { "void".to_owned() } else { parameters.join(", ") };
                Type::Function(inner.into(), text[..text.floor_char_boundary(256)].into())
            }
            _ => return None,
        };
        Some((ty, depth + 1))
    }

    pub(super) fn member(&mut self, entry: &Entry<'data>) -> Option<Member> {
        if entry.tag() != dw::DW_TAG_member {
            return None;
        }
        let ty = self.type_of(entry, 0).0;
        let place = entry.attr_value(dw::DW_AT_data_member_location);
        // DWARF 2 gives the offset as an expression that adds it.
        let mut offset = match place.and_then(|place| place.exprloc_value()) {
            Some(mut expression) => {
                gimli::Reader::skip(&mut expression.0, 1).ok()?;
                gimli::Reader::read_uleb128(&mut expression.0).ok()? as u32
            }
            None => self.number(entry, dw::DW_AT_data_member_location).unwrap_or(0),
        };
        let bits = self.number(entry, dw::DW_AT_bit_size).and_then(|width| {
            // Before DWARF 5, bits are counted down from the top of the containing word.
            let lowest = self.number(entry, dw::DW_AT_data_bit_offset).or_else(|| {
                let from_top = constant(entry.attr_value(dw::DW_AT_bit_offset)?)? as u32;
                Some(ty.size().wrapping_mul(8).wrapping_sub(from_top).wrapping_sub(width))
            })?;
            offset = offset.wrapping_add(lowest / 8);
            Some((lowest % 8, width.clamp(1, 64)))
        });
        Some(Member { name: self.name(entry).unwrap_or_default(), ty, offset, bits })
    }
}
