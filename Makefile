# Each target fetches what it needs. Other folders add theirs through a targets.mk.
.DEFAULT_GOAL := build
.PHONY: setup build test

setup:
	@tools/setup

build: setup
	cargo build --locked --release --package inorder

test: setup
	cargo test --locked --workspace --no-run
	@tools/released-binary >/dev/null
	cargo test --locked --workspace

include $(wildcard */targets.mk)
