# group_vars/all/shop.yml
greeting: Hello
image_tag: "1.36"
replicas: 2
