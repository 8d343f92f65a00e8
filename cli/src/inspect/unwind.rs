//! Walks a stack by `.eh_frame`, which stripped programs without frame pointers still have.

use std::cell::OnceCell;

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, EvaluationResult, LittleEndian, Location,
    Register, RegisterRule, UnwindContext, UnwindExpression, UnwindSection, Value, X86_64,
};

use crate::image::Image;
use crate::memory::Memory;
use crate::wait::Call;

pub const MOST_FRAMES: usize = 256;
const LARGEST_TABLE: u64 = 256 << 20;
const MOST_EXPRESSION_STEPS: u32 = 100;
const PC: Register = X86_64::RA;
const SP: Register = X86_64::RSP;

/// By DWARF number.
#[derive(Clone, Copy, Default)]
pub struct Registers([Option<u64>; 17]);

impl Registers {
    pub fn with(values: impl IntoIterator<Item = (Register, u64)>) -> Self {
        let mut registers = Self::default();
        for (register, value) in values {
            registers.0[usize::from(register.0)] = Some(value);
        }
        registers
    }

    /// The gate keeps them in the order of the kernel's signal frame.
    pub fn from_gate(memory: &(impl Memory + ?Sized), address: u64) -> Option<Self> {
        const ORDER: [u16; 17] = [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16];
        let bytes = memory.bytes(address, 8 * ORDER.len() as u64)?;
        Some(Self::with(
            ORDER.into_iter().map(Register).zip((0..).map_while(|index| bytes.word(0, 8 * index))),
        ))
    }

    /// A switch pushes `rbp`, `rbx` and the address to resume at.
    pub fn from_switch(memory: &(impl Memory + ?Sized), sp: u64) -> Option<Self> {
        let (pc, rbx, rbp) = (memory.word(sp, 0)?, memory.word(sp, 8)?, memory.word(sp, 16)?);
        Some(Self::with([(PC, pc), (X86_64::RBX, rbx), (X86_64::RBP, rbp), (SP, sp.checked_add(24)?)]))
    }

    pub fn get(&self, register: Register) -> Option<u64> {
        *self.0.get(usize::from(register.0))?
    }

    pub(crate) fn call(&self) -> Option<Call> {
        let arguments = [X86_64::RDI, X86_64::RSI, X86_64::RDX, X86_64::R10, X86_64::R8, X86_64::R9];
        Call::new(self.get(X86_64::RAX)?, arguments.map(|register| self.get(register).unwrap_or(0)))
    }
}

/// A place in the code. For a caller it is inside the call instruction, so that it names the right function.
pub type Frame = u64;

type Section<'a> = EhFrame<EndianSlice<'a, LittleEndian>>;

struct Table {
    index: Vec<u8>,
    frames: Vec<u8>,
    bases: BaseAddresses,
}

impl Table {
    fn read(memory: &(impl Memory + ?Sized), image: &Image) -> Option<Self> {
        let copy = |start: u64, end: u64| {
            memory.integer(end.checked_sub(1)?, 0, 1)?;
            memory.bytes(start, (end - start).min(LARGEST_TABLE))
        };
        let range = image.unwind_index()?;
        let index = copy(range.start, range.end)?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(range.start);
        let start =
            EhFrameHdr::new(&index, LittleEndian).parse(&bases, 8).ok()?.eh_frame_ptr().direct().ok()?;
        Some(Self {
            index,
            frames: copy(start, image.segment(start)?.end)?,
            bases: bases.set_eh_frame(start),
        })
    }

    /// The caller's registers, and whether a signal interrupted it.
    fn step(
        &self,
        stack: &(impl Memory + ?Sized),
        frame: Frame,
        now: &Registers,
    ) -> Option<(Registers, bool)> {
        let section = EhFrame::new(&self.frames, LittleEndian);
        let index = EhFrameHdr::new(&self.index, LittleEndian).parse(&self.bases, 8).ok()?;
        let entry = index.table()?.lookup(frame, &self.bases).ok()?.direct().ok()?;
        let offset = gimli::EhFrameOffset(entry.checked_sub(self.bases.eh_frame.section?)? as usize);
        let entry = section.fde_from_offset(&self.bases, offset, EhFrame::cie_from_offset).ok()?;
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(&section, &self.bases, &mut context, frame).ok()?;
        let evaluate = |expression, initial| evaluate(&section, expression, initial, stack, now);
        let base = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => now.get(register)?.wrapping_add_signed(offset),
            CfaRule::Expression(expression) => evaluate(expression, None)?,
        };
        let restore = |register| match row.register(register) {
            None if register == SP => Some(base),
            None if register == PC => None,
            None | Some(RegisterRule::SameValue) => now.get(register),
            Some(RegisterRule::Offset(offset)) => stack.word(base.wrapping_add_signed(offset), 0),
            Some(RegisterRule::ValOffset(offset)) => Some(base.wrapping_add_signed(offset)),
            Some(RegisterRule::Register(other)) => now.get(other),
            Some(RegisterRule::Expression(expression)) => stack.word(evaluate(expression, Some(base))?, 0),
            Some(RegisterRule::ValExpression(expression)) => evaluate(expression, Some(base)),
            Some(_) => None,
        };
        Some((
            Registers(std::array::from_fn(|number| restore(Register(number as u16)))),
            entry.is_signal_trampoline(),
        ))
    }
}

fn evaluate(
    section: &Section,
    expression: UnwindExpression<usize>,
    initial: Option<u64>,
    stack: &(impl Memory + ?Sized),
    registers: &Registers,
) -> Option<u64> {
    let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
    let mut evaluation = expression.get(section).ok()?.evaluation(encoding);
    evaluation.set_max_iterations(MOST_EXPRESSION_STEPS);
    if let Some(value) = initial {
        evaluation.set_initial_value(value);
    }
    let mut result = evaluation.evaluate();
    loop {
        result = match result.ok()? {
            EvaluationResult::RequiresMemory { address, size, .. } => {
                evaluation.resume_with_memory(Value::Generic(stack.integer(address, 0, size.into())?))
            }
            EvaluationResult::RequiresRegister { register, .. } => {
                evaluation.resume_with_register(Value::Generic(registers.get(register)?))
            }
            EvaluationResult::Complete => break,
            _ => return None,
        };
    }
    let Location::Address { address } = evaluation.result().first()?.location else { return None };
    Some(address)
}

pub struct Unwinder<'a, M: ?Sized> {
    memory: &'a M,
    images: Vec<(&'a Image, OnceCell<Option<Table>>)>,
}

impl<'a, M: Memory + ?Sized> Unwinder<'a, M> {
    pub fn new(memory: &'a M, images: impl IntoIterator<Item = &'a Image>) -> Self {
        Self { memory, images: images.into_iter().map(|image| (image, OnceCell::new())).collect() }
    }

    /// The innermost frame comes first. Ends where the tables or the stack do.
    pub fn backtrace(&self, stack: &(impl Memory + ?Sized), mut registers: Registers) -> Vec<Frame> {
        let (mut frames, mut is_exact) = (Vec::new(), true);
        while let Some(pc @ 1..) = registers.get(PC).filter(|_| frames.len() < MOST_FRAMES) {
            let frame = pc - u64::from(!is_exact);
            frames.push(frame);
            let Some(caller) = self.table(frame).and_then(|table| table.step(stack, frame, &registers))
            else {
                break;
            };
            (registers, is_exact) = caller;
        }
        frames
    }

    fn table(&self, frame: Frame) -> Option<&Table> {
        let (image, table) = self.images.iter().find(|(image, _)| image.segment(frame).is_some())?;
        table.get_or_init(|| Table::read(self.memory, image)).as_ref()
    }
}
