//! Makes the checks of a loop once, before it starts.
//!
//! While the first version of a loop is translated, a check that depends only on values from outside the loop, or on its
//! counter plus such a value, is replaced by one on the whole range of the counter. If any of those fails, control goes to
//! a second version, which checks as it goes and so fails at the right moment, if at all.

use std::collections::{HashMap, HashSet};

use cranelift_codegen::ir::{self, Block, InstructionData, Opcode};
use penstock_runtime::emit::{Binary, Builder, Reg, Test};

use super::{Translator, reg, value};

/// Sums of ints below this cannot overflow, even with a count below it added.
const SMALL: i64 = 1 << 61;

pub(super) struct Speculation {
    /// The block that the next check goes into, and the loop that follows the last.
    before: Block,
    entry: Block,
    /// The second version, once it is needed.
    general: Option<Block>,
    /// Values with a lower number are from outside the loop.
    watermark: usize,
    /// Each value's copy before the loop, if it can have one.
    copies: HashMap<ir::Value, Option<ir::Value>>,
    checked: HashSet<[Reg; 2]>,
    /// Each counter that goes up in ones, and its first value.
    pub counters: Vec<[Reg; 2]>,
}

impl Translator<'_> {
    pub(super) fn start_speculating(&mut self) {
        let (entry, watermark) = (self.new_block(), self.function.dfg.num_values());
        let (copies, checked) = Default::default();
        self.speculation = Some(Speculation {
            before: self.block,
            entry,
            general: None,
            watermark,
            copies,
            checked,
            counters: Vec::new(),
        });
        self.switch_to(entry);
    }

    /// Gives the block for the second version, if anything was assumed.
    pub(super) fn stop_speculating(&mut self) -> Option<Block> {
        let Speculation { before, entry, general, .. } = self.speculation.take()?;
        self.block = before;
        self.jump(entry);
        general
    }

    fn before_loop<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let inside = std::mem::replace(&mut self.block, self.speculation.as_ref()?.before);
        let written = write(self);
        self.speculation.as_mut()?.before = std::mem::replace(&mut self.block, inside);
        Some(written)
    }

    /// Goes to the second version unless the truth of what `condition` writes is `holds`.
    fn require(&mut self, holds: bool, condition: impl FnOnce(&mut dyn Builder) -> Reg) -> Option<()> {
        let general = *self.speculation.as_mut()?.general.get_or_insert_with(|| self.function.dfg.make_block());
        self.before_loop(|this| {
            let condition = condition(this);
            if this.known(condition).is_none_or(|known| (known != 0) != holds) {
                this.leave_if(value(condition), !holds, general);
            }
        })
    }

    /// The same value before the loop, if it is the same in every iteration.
    fn invariant(&mut self, x: Reg) -> Option<Reg> {
        use Opcode::*;
        let speculation = self.speculation.as_ref()?;
        if (x.0 as usize) < speculation.watermark {
            return Some(x);
        }
        if let Some(copy) = speculation.copies.get(&value(x)) {
            return copy.map(reg);
        }
        let is_pure = |data: &InstructionData| {
            matches!(data.opcode(), Iconst | Iadd | Isub | Imul | Band | Sshr | Smin | Smax | Select | Icmp | Uextend)
        };
        let copy = self.definition(value(x)).filter(is_pure).and_then(|_| {
            let inst = self.function.dfg.value_def(value(x)).inst()?;
            let arguments = self.function.dfg.inst_args(inst).to_vec();
            let arguments: Vec<Reg> =
                arguments.into_iter().map(|argument| self.invariant(reg(argument))).collect::<Option<_>>()?;
            let copy = self.function.dfg.clone_inst(inst);
            self.function.dfg.overwrite_inst_values(copy, arguments.into_iter().map(value));
            self.function.layout.append_inst(copy, self.speculation.as_ref()?.before);
            Some(self.function.dfg.first_result(copy))
        });
        self.speculation.as_mut()?.copies.insert(value(x), copy);
        copy.map(reg)
    }

    /// If `x` is a counter plus an invariant: its first value, and at most how many values it takes. Both may have wrapped.
    fn sweep(&mut self, x: Reg) -> Option<[Reg; 2]> {
        if let Some(&[_, start]) = self.speculation.as_ref()?.counters.iter().find(|[counter, _]| *counter == x) {
            let limits: Vec<ir::Value> =
                self.ordered.iter().filter(|[less, _]| *less == value(x)).map(|&[_, limit]| limit).collect();
            let (start, stop) =
                (self.invariant(start)?, limits.into_iter().find_map(|limit| self.invariant(reg(limit)))?);
            return self.before_loop(|this| [start, this.binary(Binary::Subtract, stop, start)]);
        }
        let InstructionData::Binary { opcode: opcode @ (Opcode::Iadd | Opcode::Isub), args } =
            self.definition(value(x))?
        else {
            return None;
        };
        let [moving, fixed] = args.map(reg);
        let [moving, fixed] =
            if opcode == Opcode::Iadd && self.invariant(fixed).is_none() { [fixed, moving] } else { [moving, fixed] };
        let (offset, [first, count]) = (self.invariant(fixed)?, self.sweep(moving)?);
        self.before_loop(|this| {
            [this.binary(if opcode == Opcode::Iadd { Binary::Add } else { Binary::Subtract }, first, offset), count]
        })
    }

    pub(super) fn assume(&mut self, condition: Reg) -> Option<()> {
        let condition = self.invariant(condition)?;
        self.require(true, |_| condition)
    }

    /// Makes sure that an index is a position below `len`, with no counting from the end.
    pub(super) fn assume_inside(&mut self, index: Reg, len: Reg) -> Option<()> {
        if self.speculation.as_ref()?.checked.contains(&[index, len]) {
            return Some(());
        }
        let limit = self.invariant(len).filter(|_| self.known(index).is_none_or(|known| known >= 0))?;
        let ([first, count], is_moving) =
            self.invariant(index).map(|index| ([index; 2], false)).or_else(|| Some((self.sweep(index)?, true)))?;
        self.require(true, |b| b.test(Test::Below, first, limit))?;
        if is_moving {
            self.require(false, |b| {
                let room = b.binary(Binary::Subtract, limit, first);
                b.test(Test::Below, room, count)
            })?;
        }
        // A sweep relies on a test of the counter, which holds only where it was made.
        self.speculation.as_mut()?.checked.extend((!is_moving).then_some([index, len]));
        self.positions.push([index, len, index]);
        Some(())
    }

    pub(super) fn assume_no_overflow(&mut self, op: Binary, x: Reg, y: Reg) -> Option<()> {
        let fixed = [self.invariant(x), self.invariant(y)];
        if let [Some(x), Some(y)] = fixed {
            let (_, overflowed) = self.before_loop(|this| this.with_overflow(op, x, y))?;
            return self.require(false, |_| reg(overflowed));
        }
        let (moving, fixed) = match fixed {
            [None, Some(fixed)] if op != Binary::Multiply => (x, fixed),
            [Some(fixed), None] if op != Binary::Multiply => (y, fixed),
            _ => return None,
        };
        let [first, count] = self.sweep(moving)?;
        self.require(true, |b| {
            let [first, fixed] = [first, fixed].map(|small| b.with(Binary::Add, small, SMALL / 2));
            let any = [first, fixed].into_iter().fold(count, |any, small| b.binary(Binary::Or, any, small));
            b.test_with(Test::Below, any, SMALL)
        })
    }
}
