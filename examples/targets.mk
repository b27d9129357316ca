.PHONY: demo

# UPGRADE=1 runs it on data directories that the last release wrote.
# Naming inorder the second time too keeps most dependencies' features as the first had them.
demo: setup
	@built=$$(tools/cargo-build --package inorder --bin inorder) && \
		tools/cargo-build --package inorder --package inorder-demo --package inorder-client \
			--bin inorder-demo --example ordered_worker >/dev/null && \
		$$built/inorder-demo $$built/inorder $$built/examples/ordered_worker $(if $(UPGRADE),"$$(tools/released-binary)")
