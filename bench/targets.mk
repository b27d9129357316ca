.PHONY: bench bench-studies bench-charts bench-binary

FIRST_RELEASE := 5f7fa60301c6422fc8d66165930393205267b862
BENCH = target/release/inorder-bench $(if $(QUICK),--quick)

# Naming inorder too keeps most dependencies' features as `make build` has them.
bench-binary: setup
	PROFILE=published tools/build-inorder
	cargo build --locked --release --package inorder --package inorder-bench \
		--features inorder-bench/peers --bin inorder-bench

# QUICK=1 takes every figure once, in shorter runs. BENCH_ARGS picks systems and workloads.
bench: bench-binary
	bench/peers install
	$(BENCH) --first-release "$$(tools/released-binary --optimised $(FIRST_RELEASE))" $(BENCH_ARGS)

# STUDIES picks some, as in STUDIES=paths,keys.
bench-studies: bench-binary
	$(BENCH) $(BENCH_ARGS) --studies $(STUDIES)

# Draws the manual's charts from the results of both.
bench-charts:
	$(IN_VENV) python bench/charts.py target/bench docs
