"""The services that a set may name without a NodeService. Editing one makes every machine that has it out of date."""

from temper.api.node_service import NodeServiceSpec

_WAIT_FOR_SSH = """\
- hosts: all
  gather_facts: false
  tasks:
    - name: Wait for SSH
      ansible.builtin.wait_for_connection:
        timeout: "{{ wait_for_ssh_seconds | default(600) }}"
      ignore_errors: true  # it would count as failed, and not say why
    - name: Log in
      ansible.builtin.ping:
"""

_KNOWN_HOSTS = """\
- hosts: all
  gather_facts: false
  tasks:
    - name: List the pinned keys
      run_once: true
      ansible.builtin.set_fact:
        temper_known_hosts: |
          {% for name in groups.all | sort %}
          {%   set host = hostvars[name] %}
          {%   set addresses = host.temper_networks | default([]) | map('regex_replace', '$', '_ip') %}
          {%   set names = [name, host.canonical_hostname | default(name), host.ansible_host]
                 + addresses | map('extract', host) | list %}
          {%   set form = '\\\\g<0>' if host.ansible_port == 22 else '[\\\\g<0>]:' ~ host.ansible_port %}
          {%   for key in host.temper_host_keys %}
          {{ names | unique | map('regex_replace', '^.+$', form) | join(',') }} {{ key }}
          {%   endfor %}
          {% endfor %}
    - name: Write them
      become: "{{ known_hosts_become | default(true) }}"
      ansible.builtin.blockinfile:
        path: "{{ known_hosts_path | default('/etc/ssh/ssh_known_hosts') }}"
        block: "{{ temper_known_hosts }}"
        marker: "# {mark} Temper"
        create: true
        mode: "0644"
"""

_CHECK_NETWORK = """\
- hosts: all
  gather_subset: ["!all", "!min", python]
  tasks:
    - name: Check that the machine has its addresses
      loop: "{{ temper_networks | default([]) }}"
      ansible.builtin.command:
        argv:
          - "{{ ansible_facts.python.executable }}"
          - -c
          - |
            import socket, sys
            try:
                socket.socket(socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET).bind((sys.argv[1], 0))
            except OSError:
                sys.exit("No interface has the address " + sys.argv[1])
          - "{{ lookup('ansible.builtin.vars', item ~ '_ip') }}"
      changed_when: false
      check_mode: false
    - name: Ping the gateways
      loop: "{{ temper_networks | default([]) }}"
      vars:
        gateway: "{{ lookup('ansible.builtin.vars', item ~ '_gateway_ip') }}"
      when: check_network_ping | default(true) | bool and gateway is string and not gateway.startswith('fe80:')
      ansible.builtin.command:
        argv: [ping, -c, "1", -w, "10", "{{ gateway }}"]
      changed_when: false
      check_mode: false
"""

_UPDATE_OS = """\
- hosts: all
  become: true
  gather_subset: ["!all", "!min", pkg_mgr]
  tasks:
    - name: Update with apt
      when: ansible_facts.pkg_mgr == 'apt'
      ansible.builtin.apt: {update_cache: true, upgrade: dist, lock_timeout: 600}
    - name: Update with the system's package manager
      when: ansible_facts.pkg_mgr != 'apt'
      ansible.builtin.package: {name: "*", state: latest}
"""

BUILT_IN: dict[str, NodeServiceSpec] = {
    "wait-for-ssh": NodeServiceSpec(playbook_contents=_WAIT_FOR_SSH),
    "known-hosts": NodeServiceSpec(playbook_contents=_KNOWN_HOSTS, all_node_sets=True),
    "check-network": NodeServiceSpec(playbook_contents=_CHECK_NETWORK, timeout="10m"),
    "update-os": NodeServiceSpec(playbook_contents=_UPDATE_OS, timeout="2h"),
}
