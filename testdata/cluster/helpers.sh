# Functions for the cases in this directory.

# Prints `data.text` of the ConfigMap $1, or of `app`.
get_text() { kubectl get configmap "${1:-app}" -o 'jsonpath={.data.text}' 2> /dev/null; }

# Sets `data.host` of the ConfigMap `source` to $1.
set_source() {
  kubectl create configmap source --from-literal "host=$1" --dry-run=client -o yaml | kubectl apply -f - > /dev/null
}

edit_target() { kubectl patch configmap app -p '{"data": {"text": "edited"}}' > /dev/null; }

# Evaluates $1 until it succeeds. After a timeout, prints the watchers' logs and fails.
wait_until() {
  local deadline=$((SECONDS + 60))
  until eval "$1"; do
    if ((SECONDS > deadline)); then
      echo "timed out: $1"
      cat ./*log
      return 1
    fi
    sleep 0.1
  done
}

# Writes a kubeconfig for the ServiceAccount $2 in the namespace $1 to `account.kubeconfig`.
create_account_kubeconfig() {
  kubectl -n "$1" create token "$2" > token
  echo >> token
  sed 's/token: "[^"]*"/tokenFile: token/' "$KUBECONFIG" > account.kubeconfig
}

# Prints the exit status of a command.
print_status() { "$@" && echo "exit 0" || echo "exit $?"; }
