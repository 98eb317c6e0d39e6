# The first-boot call of a system that has no Python. Ignition has succeeded by now, or it would not have booted.
# Temper puts $url, $addresses, $routers and $mtus above this. The token is in curl's settings, and on no command line.

settings=/etc/temper/first-boot.curl
retry_seconds=2
tries_for_links=45 # some systems give a link no address until it is up
set -f

# Text as a JSON string.
quoted() {
    printf '"%s"' "$(printf %s "$1" | LC_ALL=C tr -cd ' -~' | sed 's/[\\"]/\\&/g')"
}

# Each line of the input as an item of a JSON list, up to so many.
listed() {
    head -n "$1" | while IFS= read -r line; do quoted "$line" && echo; done | paste -s -d , -
}

# The kernel has no file for what the firmware has left unset.
dmi() {
    quoted "$(head -c 256 "/sys/class/dmi/id/$1" 2>/dev/null)"
}

present_addresses() {
    ip -o addr show "$@" | while read -r _ _ _ address _; do echo "${address%/*}"; done
}

lacking() {
    for address in $addresses; do
        present_addresses | grep -qxF "$address" || echo "the address $address"
    done
    for router in $routers; do
        ip -o route show table all | grep -qF " via $router " || echo "a route through $router"
    done
    for mtu in $mtus; do
        ip -o link show dev "${mtu%=*}" 2>/dev/null | grep -qF " mtu ${mtu#*=} " || echo "the MTU $mtu"
    done
}

host_keys() (
    set +f
    for key in /etc/ssh/ssh_host_*_key.pub; do [ ! -f "$key" ] || printf '%s\n' "$(cat "$key")"; done
)

facts() {
    cat <<END
{
  "bootId": $(quoted "$(cat /proc/sys/kernel/random/boot_id)"),
  "machineId": $(quoted "$(cat /etc/machine-id)"),
  "systemUuid": $(dmi product_uuid),
  "serials": {"board": $(dmi board_serial), "product": $(dmi product_serial)},
  "addresses": [$(present_addresses scope global | listed 256)],
  "sshHostKeys": [$(host_keys | listed 16)],
  "cloudInit": {"finished": true, "errors": [$(echo "$unseen" | sed '/^$/d; s/^/the network: the system lacks /' | listed 32)]}
}
END
}

# Only what the system lacks throughout counts. What the user's units take away later is their own affair.
unseen=$(lacking)
while [ "$tries_for_links" -gt 0 ] && { [ -n "$unseen" ] || [ -z "$(present_addresses scope global)" ]; }; do
    sleep "$retry_seconds"
    tries_for_links=$((tries_for_links - 1))
    unseen=$(lacking | grep -xF "$unseen")
done

complaint=
while :; do
    output=$(facts | curl --disable --config "$settings" --data-binary @- --write-out ' %{http_code}' 2>&1)
    status=${output##* }
    cause=$(printf %s "${output% *}" | LC_ALL=C tr -c ' -~' ' ' | head -c 200)
    case $status in
        200) break ;;
        4[01]? | 42[0-8])
            echo "temper: The gateway at $url refuses the first-boot call: HTTP $status: $cause"
            break
            ;;
    esac
    # curl says how long each attempt took, which is no news.
    if [ "$(printf %s "$cause$status" | sed 's/after [0-9]* m//')" != "$complaint" ]; then
        complaint=$(printf %s "$cause$status" | sed 's/after [0-9]* m//')
        [ "$status" = 000 ] || cause="HTTP $status: $cause"
        echo "temper: The first-boot call to $url failed, and is being repeated: $cause"
        [ -z "$unseen" ] || echo "$unseen" | sed 's/^/temper: The system lacks /'
    fi
    sleep "$retry_seconds"
    [ -z "$unseen" ] || unseen=$(lacking | grep -xF "$unseen")
done
rm "$settings"
