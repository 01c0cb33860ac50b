// Prints the AMDGPU register class, sub-register and physical register
// tables of the LLVM that it is linked with, one record a line.

#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/CodeGen/TargetRegisterInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

static void printClasses(const TargetRegisterInfo &Regs) {
  for (unsigned I = 1; I < Regs.getNumSubRegIndices(); ++I)
    outs() << "index " << Regs.getSubRegIndexName(I) << ' '
           << Regs.getSubRegIndexLaneMask(I).getAsInteger() << ' '
           << Regs.getSubRegIdxOffset(I) << ' ' << Regs.getSubRegIdxSize(I) << '\n';
  for (const TargetRegisterClass *Class : Regs.regclasses()) {
    outs() << "class " << Regs.getRegClassName(Class) << ' '
           << Regs.getRegSizeInBits(*Class).getFixedValue() << ' '
           << unsigned(Class->TSFlags) << ' ' << Class->getLaneMask().getAsInteger() << ' ';
    for (unsigned I = 1; I < Regs.getNumSubRegIndices(); ++I)
      outs() << (Regs.getSubClassWithSubReg(Class, I) == Class ? '1' : '0');
    outs() << '\n';
  }
}

static void printPhysicalRegisters(const TargetRegisterInfo &Regs, const MachineFunction &MF) {
  BitVector Reserved = Regs.getReservedRegs(MF);
  for (unsigned I = 1; I < Regs.getNumRegs(); ++I) {
    outs() << "register " << Regs.getName(I) << ' ' << Regs.isConstantPhysReg(I) << ' '
           << (Regs.isInAllocatableClass(I) && !Reserved[I]);
    for (MCRegUnit Unit : Regs.regunits(I))
      outs() << ' ' << static_cast<unsigned>(Unit);
    outs() << '\n';
  }
}

int main() {
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTarget();
  LLVMInitializeAMDGPUTargetMC();
  Triple Amdgcn("amdgcn");
  std::string Error;
  TargetMachine *Machine = TargetRegistry::lookupTarget(Amdgcn, Error)
                               ->createTargetMachine(Amdgcn, "gfx90a", "", {}, std::nullopt);
  LLVMContext Context;
  Module Empty("tables", Context);
  Empty.setDataLayout(Machine->createDataLayout());
  Function *Kernel = Function::Create(FunctionType::get(Type::getVoidTy(Context), false),
                                      Function::ExternalLinkage, "kernel", Empty);
  Kernel->setCallingConv(CallingConv::AMDGPU_KERNEL);
  // The smallest work-group has the largest register budget, so the fewest registers are reserved.
  Kernel->addFnAttr("amdgpu-flat-work-group-size", "1,64");
  MachineModuleInfo Info(Machine);
  MachineFunction &MF = Info.getOrCreateMachineFunction(*Kernel);
  printClasses(*MF.getSubtarget().getRegisterInfo());
  printPhysicalRegisters(*MF.getSubtarget().getRegisterInfo(), MF);
}
