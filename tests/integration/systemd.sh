#!/bin/bash
# What test_systemd.py does in its guest: the steps of docs/systemd.md, each with its output labelled.
[[ -d /v2-guest ]] || { echo "This changes the whole machine, so run it only in a guest."; exit 1; }
python=$1

step() {
    echo "=== $1 (at $SECONDS s)"
    "${@:2}" 2>&1
    local status=$?
    echo "--- status $status"
    return $status
}
as_user() { setpriv --reuid "$1" --regid "$1" --clear-groups --reset-env "${@:2}"; }
has_stopped() { [[ $(systemctl is-active "$1") == inactive ]]; }
leftovers() { pgrep -au "$1"; find /sys/fs/cgroup -name 'kuntur*'; }

# Root's Python and this checkout may be where others cannot go. Nothing written here lasts.
for path in "$PWD" "$python" "$(realpath "$python")"; do
    while path=$(dirname "$path") && [[ $path != / ]]; do chmod o+x "$path"; done
done
rm -f /usr/bin/docker # A startd would try it, which is slow here.
units=$PWD/config/systemd
ln -sf "$(dirname "$python")/kuntur" /usr/local/bin/kuntur
mkdir -m 777 /srv/work && cd /srv/work || exit
cat >hog.sub <<'END'
executable = /bin/dd
arguments = if=/dev/zero of=/dev/null bs=200M count=1
transfer_executable = false
request_memory = 128
log = $ENV(HOME)/hog.log
queue
END
cat >sleep.sub <<END
executable = /bin/sleep
arguments = 1000
transfer_executable = false
log = sleep.log
queue
END

useradd --system --home-dir /var/lib/kuntur kuntur
cp -r "$units"/system/* /etc/systemd/system/
systemctl daemon-reload
step verify systemd-analyze verify --man=no kuntur.service user.slice user-1000.slice user@1000.service
step start systemctl start kuntur || { journalctl -u kuntur; exit 1; }
step limits cat /sys/fs/cgroup/system.slice/kuntur.service/{memory.max,memory.swap.max,pids.max}
step hog as_user kuntur kuntur run hog.sub --dir /var/lib/kuntur
step hold cat /var/lib/kuntur/hog.log
echo "ALL_JOBS_MEMORY_LIMIT = 300" >/var/lib/kuntur/config.d/less.conf
step reload systemctl reload kuntur
step doctor as_user kuntur kuntur doctor --dir /var/lib/kuntur
step running systemctl show kuntur -p ActiveState -p NRestarts
step stop systemctl stop kuntur
step stopped systemctl show kuntur -p ActiveState -p Result
step "left by the unit" leftovers kuntur

useradd --create-home --shell /bin/bash ada
install -D "$units/user/kuntur.service" -m 644 ~ada/.config/systemd/user/kuntur.service
mkdir -p ~ada/.local/bin && ln -s /usr/local/bin/kuntur ~ada/.local/bin/
chown -R ada: ~ada
step "doctor without a login" as_user ada kuntur doctor

one_login() {
    cd /srv/work || exit
    step "user limits" cat /sys/fs/cgroup/user.slice/{memory.max,user-$UID.slice/{pids.max,cpu.weight}}
    step "user verify" systemd-analyze --user verify --man=no kuntur.service

    mkdir -p ~/.local/state/kuntur/pool/config.d
    echo "DAEMON_LIST = MASTER STARTD" >~/.local/state/kuntur/pool/config.d/few.conf
    step "user unit" systemctl --user start kuntur
    step "user unit's log" cat ~/.local/state/kuntur/pool/log/StartLog
    step "user unit's cgroup" cat "/proc/$(<~/.local/state/kuntur/pool/master.pid)/cgroup"
    systemctl --user stop kuntur

    local pool='a $pool %n'
    step "user doctor before" kuntur doctor
    step "user up" kuntur up --detach --dir "$pool" || exit
    step "user cgroup" cat "/proc/$(<"$pool/master.pid")/cgroup"
    step "user hog" kuntur run hog.sub --dir "$pool"
    kuntur submit sleep.sub --dir "$pool" || exit
    step "user doctor" kuntur doctor --dir "$pool"
    until grep -qs "^001" sleep.log; do sleep 0.5; done
}
uid=$(id -u ada)
step "each user's limit" systemctl show "user-$uid.slice" -p MemoryMax --value
# A quarter of this small machine would not hold five daemons.
systemctl set-property --runtime "user-$uid.slice" MemoryMax=75%
runuser -l ada -c "SECONDS=$SECONDS; $(declare -f step one_login); one_login" || exit
until has_stopped "user@$uid.service"; do sleep 0.5; done
step "left after logout" leftovers ada
step "events at logout" grep -o "^0[0-9][0-9]" sleep.log
