# shellcheck shell=bash
# The S3 server of the tests and benchmarks, which Debian lacks. Source packages.sh first.

make_minio() {
  command -v micromamba >/dev/null || die "this needs micromamba, to install MinIO from conda-forge"
  once "${images:?}/minio" minio-server fill_minio
}

fill_minio() {
  rmdir "$images/minio"
  quietly micromamba create --yes --prefix "$images/minio" --channel conda-forge minio-server
}
