"""A question about numbers as a straight-line program, and the exact way to run one.

Each variable has one register for its value, so all that depends on it sees that value. Start at
`instructions`, which lists the operations.

| Modules | Job |
|---|---|
| `building`, `writing`, `thresholds` | write the instructions that draw the variables |
| `observing/` | write the instructions that weigh the findings |
| `cases`, `case_table`, `forms` | run a program exactly, where that can be done |
| `outcomes` | read the answers from such a run |
| `compiling`, `tabulating` | use such runs to give a gate or a formula its tables |
| `linear_normals` | recognise a conditional linear Gaussian variable |

`bnq.sampling.continuous` simulates a program that cannot be run exactly.
"""
