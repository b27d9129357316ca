/* A sidecar ends with _exit, which skips the handler that would save what it has counted. */
int __llvm_profile_write_file(void);
void __real__exit(int status);

void __wrap__exit(int status) {
  __llvm_profile_write_file();
  __real__exit(status);
}
