//! The values and tensors that Python holds. They share the chip's state, so they stay beside it,
//! and a Python object has only a number, which any thread may drop.

use std::{
    any::Any,
    rc::Rc,
    sync::mpsc::{Receiver, Sender, channel},
};

use corefield_epu::{Element, Var};

use crate::{
    datum::{Arguments, Datum, Owner, wrong_kind},
    failure::{Failure, Outcome},
};

/// Every value is kept as 32 bits, as the chip keeps it; Python knows its type. Widening shares the
/// register word, until one of the two values is changed.
pub type Value = Rc<Var>;

struct Slot {
    index: usize,
    dropped: Sender<usize>,
}

impl Drop for Slot {
    fn drop(&mut self) {
        // If the chip has gone, so has the entry.
        let _ = self.dropped.send(self.index);
    }
}

pub struct Store {
    pub owner: Owner,
    entries: Vec<Option<Box<dyn Any>>>,
    vacant: Vec<usize>,
    dropped: (Sender<usize>, Receiver<usize>),
}

fn used_up() -> Failure {
    Failure::input("this accumulator has been used up, or is given twice")
}

impl Store {
    pub fn new() -> Self {
        Self { owner: Owner::new(), entries: Vec::new(), vacant: Vec::new(), dropped: channel() }
    }

    /// Frees the register words and the OCM of all that Python has let go of.
    pub fn collect(&mut self) {
        for index in self.dropped.1.try_iter() {
            self.entries[index] = None;
            self.vacant.push(index);
        }
    }

    pub fn keep(&mut self, thing: impl Any) -> Datum {
        self.keep_boxed(Box::new(thing))
    }

    pub fn keep_value<T: Element>(&mut self, value: Var<T>) -> Datum {
        self.keep(Value::new(value.widen()))
    }

    fn keep_boxed(&mut self, thing: Box<dyn Any>) -> Datum {
        let index = self.vacant.pop().unwrap_or_else(|| {
            self.entries.push(None);
            self.entries.len() - 1
        });
        self.entries[index] = Some(thing);
        self.owner.handle(Slot { index, dropped: self.dropped.0.clone() })
    }

    /// What the next argument stands for.
    pub fn get<T: Any>(&self, arguments: &mut Arguments) -> Outcome<&T> {
        let entry = self.entries[arguments.held::<Slot>()?.index].as_ref();
        entry.ok_or_else(used_up)?.downcast_ref().ok_or_else(wrong_kind)
    }

    pub fn value<T: Element>(&self, arguments: &mut Arguments) -> Outcome<&Var<T>> {
        Ok(self.get::<Value>(arguments)?.retyped())
    }

    /// Takes what the next argument stands for out of the store, with the place to put it back.
    pub fn take<T: Any>(&mut self, arguments: &mut Arguments) -> Outcome<(usize, T)> {
        let index = arguments.held::<Slot>()?.index;
        match self.entries[index].take().ok_or_else(used_up)?.downcast() {
            Ok(thing) => Ok((index, *thing)),
            Err(other) => {
                self.entries[index] = Some(other);
                Err(wrong_kind())
            }
        }
    }

    pub fn put_back(&mut self, index: usize, thing: impl Any) {
        self.entries[index] = Some(Box::new(thing));
    }

    /// Changes what the next argument stands for. `change` may read the rest of the store.
    pub fn change<T: Any>(
        &mut self,
        arguments: &mut Arguments,
        change: impl FnOnce(&mut T, &Self, &mut Arguments) -> Outcome<()>,
    ) -> Outcome<Datum> {
        let (index, mut thing) = self.take(arguments)?;
        let outcome = change(&mut thing, self, arguments);
        self.put_back(index, thing);
        outcome.map(Datum::from)
    }
}

/// The next argument, as the stored integer of a `T`.
pub fn element<T: Element>(arguments: &mut Arguments) -> Outcome<T> {
    let bits = arguments.integer(T::MIN.to_bits().into(), T::MAX.to_bits().into())?;
    Ok(T::from_bits(bits as i32))
}

/// Evaluates `$body` with `$x` bound to the next argument: a value of type `$T`, or a number.
macro_rules! with_operand {
    ($store:expr, $arguments:expr, $T:ty, $x:ident => $body:expr) => {
        if $arguments.next_is_handle() {
            let $x = $store.value::<$T>($arguments)?;
            $body
        } else {
            let $x = $crate::epu::store::element::<$T>($arguments)?;
            $body
        }
    };
}
pub(super) use with_operand;
