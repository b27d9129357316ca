.PHONY: chaos chaos-mutants sim

# For example: make chaos CHAOS_ARGS='--seed 7 --only kill-leader'
chaos: build
	cargo build --locked --release --package inorder --package inorder-chaos --bin inorder-chaos
	target/release/inorder-chaos target/release/inorder $(CHAOS_ARGS)

chaos-mutants: setup
	chaos/mutants/run

# For example: make sim SIM_ARGS='--seed 7'
sim: setup
	cargo build --locked --release --package inorder --package inorder-chaos --bin inorder-sim
	target/release/inorder-sim $(SIM_ARGS)
