# Runs before a recipe's script, in the same shell, once the compilers are activated.

# Older compiler packages name a file of settings that today's Pythons do not have.
"$PYTHON" -c 'import sysconfig; sysconfig.get_config_vars()' 2>/dev/null ||
  unset _CONDA_PYTHON_SYSCONFIGDATA_NAME

# A captured build installs nothing, so later commands may fail that would work in CI. They are
# noted, and the script goes on, since it may start another build.
kernel_matrix_failed() {
  if [[ ! -e $KERNEL_MATRIX_RECORDS/built ]]; then
    if [[ $- == *e* ]]; then printf '%s\0' "$1" >"$KERNEL_MATRIX_RECORDS/stopped"; fi
  elif [[ $- == *e* || -n ${kernel_matrix_goes_on-} ]]; then
    printf '%s\0' "$1" >>"$KERNEL_MATRIX_RECORDS/failed"
    kernel_matrix_goes_on=1
    set +e
  fi
}
trap 'kernel_matrix_failed "$BASH_COMMAND"' ERR
set -eE
