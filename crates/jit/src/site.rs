//! The calls that compiled code makes into Rust.

use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use penstock_graph::{Location, NodeId};
use penstock_runtime::emit::{Native, Reg, Slot};
use penstock_runtime::{Action, Context, Error, ErrorKind, Result, Ty, Value, control};
use smallvec::SmallVec;

use crate::native::{Memory, home};
use crate::program::Compiled;

/// The first words of a running function. Two addresses are kept there so as not to take up registers.
pub(crate) const STATUS: Reg = Reg(0);
pub(crate) const FRAME: Reg = Reg(1);
pub(crate) const WORDS: Reg = Reg(2);
/// Counts down to the next poll.
pub(crate) const FUEL: Reg = Reg(3);

pub(crate) enum Task {
    /// Gives the function's arguments.
    Enter,
    /// Gives its operands, all read before any is written.
    Move,
    Act(Action),
    /// Runs the code for this `Function` node.
    Call(NodeId),
    Return,
    /// Raises what this node raises.
    Fail(NodeId),
    Overflow,
    Poll,
}

pub(crate) struct Site {
    pub task: Task,
    /// Their registers are numbers of words.
    pub operands: Vec<Native>,
    /// The slots that nothing reads after this site.
    pub released: Vec<Slot>,
    /// As in [`Context::donated`].
    pub donated: u64,
    /// Where each result goes, and the type that compiled code relies on it to have.
    pub results: Vec<(Native, Ty)>,
    pub location: Option<Arc<Location>>,
}

/// One run of one function.
#[repr(C)]
pub(crate) struct Frame<'a> {
    /// First, since compiled code reads it.
    pub cx: &'a mut Context,
    pub program: &'a Compiled,
    pub arguments: &'a [Value],
    pub slots: &'a mut [Value],
    /// `None` until the function returns or fails.
    pub outcome: Option<Result<Value>>,
}

/// Gives 1 if the function must stop, and otherwise 0.
///
/// # Safety
/// Only the code that `site` was made for may call this, with its own words.
pub(crate) unsafe extern "C" fn run_site(words: *mut u64, site: &Site) -> u64 {
    // SAFETY: compiled code starts by storing the address of its frame.
    let frame = unsafe { &mut *words.add(FRAME.0 as usize).cast::<*mut Frame<'_>>().read() };
    // SAFETY: the contract is the same.
    let error = match catch_unwind(AssertUnwindSafe(|| unsafe { site.run(frame, words) })) {
        Ok(Ok(())) => return 0,
        Ok(Err(error)) => error,
        Err(_) => Error::new(ErrorKind::Internal, "an operation panicked"),
    };
    frame.outcome = Some(Err(error.at(site.location.as_ref())));
    1
}

impl Site {
    unsafe fn run(&self, frame: &mut Frame<'_>, words: *mut u64) -> Result<()> {
        let mut memory = Memory { words, slots: frame.slots };
        // SAFETY: compiled code stored the operands' registers just before the call.
        let one = |memory: &Memory, operand| unsafe { memory.read(operand) };
        let read = |memory: &Memory| {
            self.operands.iter().map(|operand| one(memory, operand)).collect::<SmallVec<[Value; 4]>>()
        };
        let result = match &self.task {
            Task::Act(action) => {
                frame.cx.work(16)?;
                frame.cx.donated = self.donated;
                // SAFETY: as above.
                unsafe { self.lending(&memory, |operands| action.run(frame.cx, operands)) }?
            }
            Task::Enter => return self.deliver(&mut memory, frame.arguments.iter().cloned()),
            Task::Move
                if let ([operand], [(place, _)]) = (&self.operands[..], &self.results[..])
                    && self.donated == 1 =>
            {
                let value =
                    home(operand).map(|slot| std::mem::take(&mut memory.slots[slot.0 as usize])).unwrap_or_default();
                // SAFETY: the value was checked against a narrower type when it got to its slot.
                unsafe { memory.write(place, value) };
                return Ok(());
            }
            Task::Move => {
                let values = read(&memory);
                return self.deliver(&mut memory, values.into_iter());
            }
            Task::Call(function) => frame.cx.recurse(|cx| frame.program.call(cx, Some(*function), &read(&memory)))?,
            Task::Return => {
                frame.outcome = Some(Ok(if let [only] = &self.operands[..] {
                    one(&memory, only)
                } else {
                    Value::tuple(read(&memory))
                }));
                return Ok(());
            }
            Task::Fail(node) => {
                return Err(control::failure(frame.program.graph.node(*node), read(&memory).into_vec()));
            }
            Task::Overflow => return Err(Error::int_overflow()),
            Task::Poll => return frame.cx.poll(false),
        };
        self.deliver(&mut memory, [result].into_iter())
    }

    /// Calls `use_operands` without touching the counts of values that are already whole, so an op can see that one is alone.
    #[inline]
    unsafe fn lending<T>(&self, memory: &Memory, use_operands: impl FnOnce(&[Value]) -> T) -> T {
        const MOST: usize = 8;
        // SAFETY: a bitwise copy is never dropped, and its original outlives the call. The rest are built here and dropped here.
        unsafe {
            if self.operands.len() > MOST {
                return use_operands(&self.operands.iter().map(|operand| memory.read(operand)).collect::<Vec<_>>());
            }
            let (mut operands, mut built) = ([const { MaybeUninit::<Value>::uninit() }; MOST], 0u32);
            for (position, operand) in self.operands.iter().enumerate() {
                let whole = operand.known().or_else(|| home(operand).map(|slot| &memory.slots[slot.0 as usize]));
                built |= u32::from(whole.is_none() && !matches!(operand, Native::Number(..))) << position;
                operands[position].write(whole.map_or_else(|| memory.read(operand), |whole| std::ptr::read(whole)));
            }
            let result = use_operands(operands[..self.operands.len()].assume_init_ref());
            while built != 0 {
                operands[built.trailing_zeros() as usize].assume_init_drop();
                built &= built - 1;
            }
            result
        }
    }

    #[inline(always)]
    fn deliver(&self, memory: &mut Memory, values: impl Iterator<Item = Value>) -> Result<()> {
        self.released.iter().for_each(|slot| memory.slots[slot.0 as usize] = Value::Unbound);
        for ((place, ty), value) in self.results.iter().zip(values) {
            if !ty.admits(&value) {
                return Err(Error::new(
                    ErrorKind::Internal,
                    format!("code compiled for {ty:?} met {:?}", Ty::of(&value)),
                ));
            }
            // SAFETY: the place was made for this type.
            unsafe { memory.write(place, value) };
        }
        Ok(())
    }
}
