# expect: deny
# rule: size-limit
# field: metadata.annotations[tailscale.com/tags]
# why: every pass over the object would pay for each tag
# repair: ,tag:t100 =>
apiVersion: v1
kind: Service
metadata:
  name: many-tags
  annotations:
    tailscale.com/expose: "true"
    tailscale.com/tags: tag:t0,tag:t1,tag:t2,tag:t3,tag:t4,tag:t5,tag:t6,tag:t7,tag:t8,tag:t9,tag:t10,tag:t11,tag:t12,tag:t13,tag:t14,tag:t15,tag:t16,tag:t17,tag:t18,tag:t19,tag:t20,tag:t21,tag:t22,tag:t23,tag:t24,tag:t25,tag:t26,tag:t27,tag:t28,tag:t29,tag:t30,tag:t31,tag:t32,tag:t33,tag:t34,tag:t35,tag:t36,tag:t37,tag:t38,tag:t39,tag:t40,tag:t41,tag:t42,tag:t43,tag:t44,tag:t45,tag:t46,tag:t47,tag:t48,tag:t49,tag:t50,tag:t51,tag:t52,tag:t53,tag:t54,tag:t55,tag:t56,tag:t57,tag:t58,tag:t59,tag:t60,tag:t61,tag:t62,tag:t63,tag:t64,tag:t65,tag:t66,tag:t67,tag:t68,tag:t69,tag:t70,tag:t71,tag:t72,tag:t73,tag:t74,tag:t75,tag:t76,tag:t77,tag:t78,tag:t79,tag:t80,tag:t81,tag:t82,tag:t83,tag:t84,tag:t85,tag:t86,tag:t87,tag:t88,tag:t89,tag:t90,tag:t91,tag:t92,tag:t93,tag:t94,tag:t95,tag:t96,tag:t97,tag:t98,tag:t99,tag:t100
spec:
  ports:
    - port: 80
