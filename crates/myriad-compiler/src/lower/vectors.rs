//! Takes vectors apart and puts them together, whatever their length and their elements.

use corefield_myriad_ir::{Binary, Lane, Operation, Type, Value};

use super::{
    builder::{Builder, integers},
    shape::{Parts, is_mask, packed, part_types, register},
};
use crate::llvm::Ty;

/// A lane of a value, or `None` for a lane that may hold anything.
pub(super) type Pick = Option<(Value, usize)>;

impl Builder {
    pub fn zero(&mut self, ty: &Ty) -> Parts {
        part_types(ty).into_iter().map(|part| self.constant(part, 0)).collect()
    }

    /// An element of a vector. A scalar is its own element.
    pub fn element(&mut self, ty: &Ty, parts: &[Value], index: usize) -> Parts {
        let Some(part) = packed(ty) else {
            let size = parts.len() / ty.length();
            return parts[index * size..][..size].to_vec();
        };
        let lanes = usize::from(part.lanes);
        let lane = self.extract(parts[index / lanes], index % lanes);
        if is_mask(ty) { self.resize(false, 8, 1, &[lane]) } else { vec![lane] }
    }

    pub fn elements(&mut self, ty: &Ty, parts: &[Value]) -> Vec<Parts> {
        (0..ty.length()).map(|index| self.element(ty, parts, index)).collect()
    }

    pub fn set_element(&mut self, ty: &Ty, parts: &mut [Value], index: usize, element: &[Value]) {
        let Some(part) = packed(ty) else {
            return parts[index * element.len()..][..element.len()].copy_from_slice(element);
        };
        let lanes = usize::from(part.lanes);
        let lane = if is_mask(ty) { self.resize(true, 1, 8, element)[0] } else { element[0] };
        parts[index / lanes] = self.insert(parts[index / lanes], index % lanes, lane);
    }

    pub fn assemble(&mut self, ty: &Ty, elements: &[Parts]) -> Parts {
        let mut parts = self.zero(ty);
        for (index, element) in elements.iter().enumerate() {
            self.set_element(ty, &mut parts, index, element);
        }
        parts
    }

    /// The first `length` lanes of some values of one type.
    pub fn picks(&self, parts: &[Value], length: usize) -> Vec<Pick> {
        let lanes = usize::from(self.ty(parts[0]).lanes);
        (0..length).map(|index| Some((parts[index / lanes], index % lanes))).collect()
    }

    /// Values of the type `ty` that hold these lanes, one after another.
    pub fn gather(&mut self, ty: Type, picks: &[Pick]) -> Parts {
        picks.chunks(ty.lanes.into()).map(|picks| self.gather_one(ty, picks)).collect()
    }

    fn gather_one(&mut self, ty: Type, picks: &[Pick]) -> Value {
        let Some(&(first, first_lane)) = picks.iter().flatten().next() else {
            return self.constant(ty, 0);
        };
        let is_in_place =
            |(index, pick): (usize, &Pick)| pick.is_none_or(|pick| pick == (first, index));
        if self.ty(first) == ty && picks.iter().enumerate().all(is_in_place) {
            return first;
        }
        if picks.iter().flatten().all(|&pick| pick == (first, first_lane)) {
            let scalar = self.extract(first, first_lane);
            return self.splat(scalar, ty);
        }
        let mut sources = picks.iter().flatten().map(|pick| pick.0);
        let second = sources.find(|&source| source != first).unwrap_or(first);
        let is_elsewhere =
            |pick: &Pick| pick.is_some_and(|(source, _)| source != first && source != second);
        let fits_one_shuffle = self.ty(first) == self.ty(second) && !picks.iter().any(is_elsewhere);
        if fits_one_shuffle {
            let offset = usize::from(self.ty(first).lanes);
            let lanes =
                (0..ty.lanes.into()).map(|index| match picks.get(index).copied().flatten() {
                    Some((source, lane)) if source != first => (offset + lane) as u8,
                    Some((_, lane)) => lane as u8,
                    None => 0,
                });
            return self.emit(Operation::Shuffle([first, second], lanes.collect()), ty);
        }
        // The lanes of the first source and those of the others are put in place, and then merged.
        let [own, others] = [true, false].map(|wanted| {
            let some = picks.iter().map(|pick| pick.filter(|pick| (pick.0 == first) == wanted));
            self.gather_one(ty, &some.collect::<Vec<_>>())
        });
        let merged = picks.iter().enumerate().map(|(index, pick)| {
            pick.map(|(source, _)| (if source == first { own } else { others }, index))
        });
        self.gather_one(ty, &merged.collect::<Vec<_>>())
    }

    /// Converts a packed vector of `length` elements to another with lanes of that type.
    pub fn convert_packed(
        &mut self,
        is_signed: bool,
        parts: &[Value],
        length: usize,
        lane: Lane,
    ) -> Parts {
        let (from, to) = (self.ty(parts[0]), register(lane, length));
        let piece = Type { lanes: from.lanes.min(to.lanes), ..from };
        let pieces = self.gather(piece, &self.picks(parts, length));
        let pieces: Parts =
            pieces.into_iter().map(|piece| self.convert(is_signed, piece, lane)).collect();
        self.gather(to, &self.picks(&pieces, length))
    }

    /// A vector of conditions, from what comparisons gave.
    pub fn mask(&mut self, wide: Parts, length: usize) -> Parts {
        let mask = self.convert_packed(true, &wide, length, Lane::I8);
        // A longer one might share its first value with another.
        if let [only] = *mask {
            self.wide_masks.insert(only, wide);
        }
        mask
    }

    /// A vector of conditions, as a comparison of such lanes would give it.
    pub fn widen_mask(&mut self, mask: &[Value], length: usize, lane: Lane) -> Parts {
        let lane = integers(Type::scalar(lane)).lane;
        let known = self.compared(mask, length).unwrap_or(mask).to_vec();
        self.convert_packed(true, &known, length, lane)
    }

    /// What the comparisons that made a vector of conditions gave.
    pub fn compared(&self, mask: &[Value], length: usize) -> Option<&[Value]> {
        let wide = self.wide_masks.get(&mask[0])?;
        let lanes = wide.len() * usize::from(self.ty(wide[0]).lanes);
        (mask.len() == 1 && lanes >= length).then_some(wide)
    }

    /// The bits of a scalar or a vector in 32-bit words, lowest first.
    pub fn bit_pattern(&mut self, ty: &Ty, parts: &[Value]) -> Parts {
        let mut words = vec![self.word(0); ty.bits().div_ceil(32) as usize];
        let width = ty.scalar().bits() as usize;
        for index in 0..ty.length() {
            let element = self.element(ty, parts, index);
            let element: Parts = element
                .iter()
                .map(|&part| self.reinterpret(part, integers(self.ty(part))))
                .collect();
            let element = self.words(&element);
            let (first, shift) = (index * width / 32, index * width % 32);
            let moved = self.window(&element, -(shift as i64), (shift + width).div_ceil(32), None);
            for (word, moved) in words[first..].iter_mut().zip(moved) {
                *word = self.binary(Binary::Or, *word, moved);
            }
        }
        words
    }

    /// The scalar or the vector that has these bits. Missing words are zero.
    pub fn with_bit_pattern(&mut self, ty: &Ty, words: &[Value]) -> Parts {
        let width = ty.scalar().bits();
        let elements = (0..ty.length() as u32).map(|index| {
            let own = self.window(words, (index * width).into(), width.div_ceil(32) as usize, None);
            let element = self.join_words(width, &own);
            match *ty.scalar() {
                Ty::Float(lane) => vec![self.reinterpret(element[0], Type::scalar(lane))],
                _ => element,
            }
        });
        let elements: Vec<_> = elements.collect();
        self.assemble(ty, &elements)
    }

    /// The same bits as another type. If that is larger, the rest are zero.
    pub fn bitcast(&mut self, from: &Ty, to: &Ty, parts: &[Value]) -> Parts {
        if from == to {
            return parts.to_vec();
        }
        if from.bits() == 0 || to.bits() == 0 {
            return self.zero(to);
        }
        let is_dense =
            |ty: &Ty| part_types(ty).iter().map(|part| 8 * part.bytes()).sum::<u32>() == ty.bits();
        let (old, new) = (part_types(from), part_types(to));
        let are_alike = old.iter().map(|part| part.bytes()).eq(new.iter().map(|part| part.bytes()));
        let is_plain = |ty: &Ty| is_dense(ty) || (packed(ty).is_some() && !is_mask(ty));
        if are_alike && from.bits() == to.bits() && is_plain(from) && is_plain(to) {
            return parts.iter().zip(new).map(|(&part, ty)| self.reinterpret(part, ty)).collect();
        }
        let words = self.bit_pattern(from, parts);
        self.with_bit_pattern(to, &words)
    }
}
