"""The claims of CBMM Memo 071 as experiments, a file to a section. `docs/paper.md` is their map."""
